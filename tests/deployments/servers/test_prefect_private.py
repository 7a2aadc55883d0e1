import inspect
import sqlite3
import threading

import httpx
from prefect.settings import get_current_settings

from retrainer.deployments.servers import prefect_private


def test_the_server_is_built_from_the_arguments_that_we_give(monkeypatch):
    # Building the real one takes seconds, and `final` strips Prefect's routers for the whole process.
    monkeypatch.setattr(prefect_private, "create_app", inspect.signature(prefect_private.create_app).bind)
    given = prefect_private.server_app(ephemeral=True).arguments
    assert (set(given), given["ephemeral"]) == ({"settings", "ephemeral", "final"}, True)


def test_a_request_that_reads_and_then_writes_waits_for_another_writer(prefect_server):
    settings = get_current_settings()
    # Prefect's own client would hide a 503 by trying again.
    login = tuple(settings.api.auth_string.get_secret_value().split(":"))
    with httpx.Client(base_url=settings.api.url, auth=login, trust_env=False, timeout=60) as client:
        flow = client.post("/flows/", json={"name": "contended"}).json()["id"]
        writer = sqlite3.connect(settings.home / "prefect.db", timeout=60, check_same_thread=False)
        writer.execute("begin immediate")
        threading.Timer(1, writer.close).start()

        reply = client.post("/deployments/", json={"name": "contended", "flow_id": flow})

        assert reply.status_code == 201
        client.delete(f"/flows/{flow}").raise_for_status()
