import base64
import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest
from prefect.events import emit_event
from prefect.states import Completed, Pending

from retrainer.core.base.events import listening
from retrainer.core.errors import UsageError
from retrainer.core.records.jobs import JobStarted
from retrainer.deployments.serve import data_watcher
from tests.backends.azure.assets.test_remote_data import LAKE, register, store
from tests.project import customers, eventually, server_variables
from tests.records import dataset
from tests.stand_in.storage import QUEUE_ACCOUNT


@pytest.fixture
def clock(monkeypatch):
    """The watcher's own, so that a busy machine cannot turn a short pause into a quiet spell."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def pass_for(self, here, seconds):
            for _ in range(0, seconds, 5):
                self.now += 5
                here.watcher.watch()
            return here.runs()

    monkeypatch.setattr(data_watcher, "time", made := Clock())
    return made


def watched(project, deploy, path="parts", **settings):
    project.write_script(data={"path": path, "target": "churn"}, triggers={"new_data": settings})
    return deploy(project)


def arrive(project, name, frame):
    (project.folder / "parts").mkdir(exist_ok=True)
    frame.to_csv(project.folder / "parts" / name, index=False)


def finish(here):
    here.served.runs.move(here.runs()[-1], Completed(), force=True)


def test_three_events_and_three_chunks_are_one_training(project, deploy, clock, warm_jobs):
    here = watched(project, deploy, "parts/upload.csv", poll_seconds=0)
    assert clock.pass_for(here, 100) == []
    text = customers().to_csv(index=False)
    (project.folder / "parts").mkdir()
    for start in range(0, len(text), len(text) // 3 + 1):
        with (project.folder / "parts/upload.csv").open("a") as file:
            file.write(text[start : start + len(text) // 3 + 1])
        sent = emit_event("retrainer.data.arrived", {"prefect.resource.id": "retrainer.spec.churn"})
        eventually(lambda sent=sent: sent.id in here.served.runs.events(sent.event, sent.resource.id))
        here.watcher.listen()
        assert clock.pass_for(here, 40) == []
    (run,) = clock.pass_for(here, 60)
    result = here.carry_out(run).result()
    assert (result.outcome, result.data.rows) == ("promoted", 300)

    here.watcher.wake()
    assert len(clock.pass_for(here, 200)) == len(project.jobs("train")) == 1


def test_with_polling_off_only_an_event_finds_the_data_and_it_may_come_early(project, deploy, clock):
    here = watched(project, deploy, poll_seconds=0)
    clock.pass_for(here, 100)
    arrive(project, "a.csv", customers())
    assert clock.pass_for(here, 300) == []

    # As docs/scheduling.md has it, with no Prefect client.
    event = {"event": "retrainer.data.arrived", "resource": {"prefect.resource.id": "retrainer.spec.churn"}}
    event |= {"occurred": datetime.now(UTC).isoformat(), "id": str(uuid.uuid4())}
    url, login = server_variables().values()
    here.watcher.listen()
    clock.pass_for(here, 5)
    httpx.post(f"{url}/events", json=[event], auth=tuple(login.split(":"))).raise_for_status()
    eventually(
        lambda: uuid.UUID(event["id"]) in here.served.runs.events(event["event"], "retrainer.spec.churn")
    )
    here.watcher.listen()
    assert len(clock.pass_for(here, 100)) == 1

    finish(here)
    here.watcher.wake()
    clock.pass_for(here, 30)
    arrive(project, "late.csv", customers())
    assert len(clock.pass_for(here, 100)) == 2


def test_nothing_is_missed_during_a_run_or_downtime_and_nothing_is_repeated(project, deploy, clock):
    here = watched(project, deploy)
    arrive(project, "a.csv", customers())
    (run,) = clock.pass_for(here, 100)
    here.served.runs.move(run, Pending())
    for name in "bcd":
        arrive(project, f"{name}.csv", customers())
        assert len(clock.pass_for(here, 100)) == 1
    finish(here)
    assert len(clock.pass_for(here, 100)) == 2
    finish(here)

    here.restart()
    arrive(project, "_SUCCESS", customers(0))
    assert len(clock.pass_for(here, 100)) == 2
    arrive(project, "e.csv", customers())
    here.client.pause_deployment(here.served.deployment.id)
    here.restart()
    assert len(clock.pass_for(here, 100)) == 2
    here.client.resume_deployment(here.served.deployment.id)
    here.served.refresh()
    assert len(clock.pass_for(here, 100)) == 3


@pytest.mark.soak
def test_a_stream_that_never_goes_quiet_ends_in_a_model_of_whole_files(project, deploy, clock, warm_jobs):
    here, count = watched(project, deploy, poll_seconds=5, max_wait_seconds=120), 0
    while not clock.pass_for(here, 20):
        arrive(project, f"{count}.csv", customers(100, count))
        count += 1
        assert count < 10
    (project.folder / "parts/half.csv").write_text('usage,visits,plan,churn\n0.1,3,"bas')
    result = here.carry_out(here.runs()[0]).result()
    assert (result.outcome, result.data.rows) == ("promoted", 100 * (count - 3))


@pytest.mark.azure
def test_a_blob_prefix_and_an_assets_versions_are_watched(cloud, azure, deploy, clock):
    here = watched(cloud, deploy, f"{LAKE}/parts/")
    assert clock.pass_for(here, 40) == []
    for number in range(20):
        store(azure, f"parts/{number}.csv", customers(20, number))
    assert len(clock.pass_for(here, 100)) == 1
    finish(here)

    def one_more(event):
        if isinstance(event, JobStarted):
            store(azure, "parts/later.csv", customers(50))

    # A blob that arrives during the preparing job is left to the next run.
    with listening(one_more):
        assert dataset(cloud).rows == 400
    assert len(clock.pass_for(here, 100)) == 2
    finish(here)

    cloud.change_spec(data={"path": "azureml:customers@latest", "target": "churn"})
    here.served.refresh()
    assert len(clock.pass_for(here, 40)) == 2
    for version in (1, 2):
        register(cloud, str(version), f"{LAKE}/parts/{version}.csv")
        assert len(clock.pass_for(here, 100)) == 2 + version
        finish(here)


@pytest.mark.azure
@pytest.mark.parametrize("login", ["workspace", "connection string"])
def test_event_grids_messages_wake_the_watcher(cloud, azure, stand_in, deploy, clock, monkeypatch, login):
    queue = stand_in.queues.service.create_queue(azure.name)
    url = f"{stand_in.url}/{QUEUE_ACCOUNT}/{azure.name}"
    here = watched(
        cloud, deploy, f"{LAKE}/parts/", poll_seconds=0, queue=url if login == "workspace" else azure.name
    )

    def relay():
        data_watcher.relay_queue_messages(here.served, [(here.served, here.watcher)])

    if login != "workspace":
        with pytest.raises(UsageError, match="AZURE_STORAGE_CONNECTION_STRING"):
            relay()
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", stand_in.queues.connection_string)
    clock.pass_for(here, 70)
    store(azure, "parts/a.csv", customers())
    relay()
    assert clock.pass_for(here, 200) == []

    created = json.dumps(
        {"eventType": "Microsoft.Storage.BlobCreated", "data": {"url": "https://other.invalid"}}
    )
    for message in [base64.b64encode(created.encode()).decode()] * 3 + ["not an event"]:
        queue.send_message(message)
    relay()
    (run,) = clock.pass_for(here, 100)
    assert run.parameters == {}
    assert queue.get_queue_properties().approximate_message_count == 0


def test_updated_rows_start_a_run_and_cells_that_never_settle_start_only_one(project, deploy, clock):
    def change(statement):
        with closing(sqlite3.connect(project.folder / "shop.db")) as database, database:
            database.execute(statement)

    def runs_after(seconds):
        if runs := clock.pass_for(here, seconds):
            finish(here)
        return len(runs)

    change("create table t as select 1 as usage, null as churn, 0 as varies")
    sql = {"url": "sqlite:///shop.db", "query": "select usage, churn, varies * random() as drawn from t"}
    project.write_script(
        data={"sql": sql, "target": "churn"}, triggers={"new_data": {"max_wait_seconds": 100}}
    )
    here = deploy(project)
    assert runs_after(100) == 1
    change("update t set usage = 2")
    assert runs_after(100) == 2
    change("update t set varies = 1")
    assert [runs_after(200), runs_after(200)] == [3, 3]
    change("update t set churn = 'yes'")
    assert runs_after(200) == 4
