import inspect
import sqlite3
import threading

import httpx
import pytest
from prefect.settings import get_current_settings

from retrainer.deployments.servers import prefect_private


def test_the_server_is_built_from_the_arguments_that_we_give(monkeypatch):
    # Building the real one takes seconds, and `final` strips Prefect's routers for the whole process.
    monkeypatch.setattr(prefect_private, "create_app", inspect.signature(prefect_private.create_app).bind)
    given = prefect_private.server_app(ephemeral=True).arguments
    assert (set(given), given["ephemeral"]) == ({"settings", "ephemeral", "final"}, True)


@pytest.fixture
def api(prefect_server):
    """Prefect's own client would hide a 503 by trying again."""
    settings = get_current_settings().api
    login = tuple(settings.auth_string.get_secret_value().split(":"))
    with httpx.Client(base_url=settings.url, auth=login, trust_env=False, timeout=120) as client:
        yield client


def test_a_request_that_reads_and_then_writes_waits_for_another_writer(api):
    flow = api.post("/flows/", json={"name": "contended"}).json()["id"]
    writer = sqlite3.connect(get_current_settings().home / "prefect.db", timeout=60, check_same_thread=False)
    writer.execute("begin immediate")
    threading.Timer(1, writer.close).start()

    reply = api.post("/deployments/", json={"name": "contended", "flow_id": flow})

    assert reply.status_code == 201
    api.delete(f"/flows/{flow}").raise_for_status()


def test_a_request_that_reads_in_a_second_session_does_not_wait_for_itself(api):
    """Prefect does so to announce that a work queue is paused."""
    api.post("/work_pools/", json={"name": "paused", "type": "process"}).raise_for_status()

    reply = api.patch("/work_pools/paused/queues/default", json={"is_paused": True})

    assert reply.status_code == 204
    assert api.get("/work_pools/paused/queues/default").json()["is_paused"]
    api.delete("/work_pools/paused").raise_for_status()
