"""Batch scoring as a deployment of its own."""

import pandas as pd
import pytest
from prefect.states import Cancelling

from retrainer.core.code.snapshot import code_for
from retrainer.deployments.flow_kinds import DECIDING, RETRAINING, SCORING
from retrainer.deployments.registration import flow_kinds_of, register
from retrainer.deployments.serve.reconciler import Reconciler
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.flows.unattended import SPEC_VARIABLE
from retrainer.tasks.runtime.resume_flow_run import JOB_LABEL
from tests.endpoints import train
from tests.project import eventually

pytestmark = pytest.mark.usefixtures("warm_jobs")
BATCH = {"input": "data.csv", "output": "src/scored", "cron": "0 4 1 1 *", "timezone": "Europe/Paris"}


@pytest.fixture
def scoring(deploy):
    made = []

    def serve(project):
        client = deploy(project).client
        made.append((client, ServedSpec(project.spec(), client, register, None, SCORING)))
        return made[-1]

    yield serve
    for client, served in made:
        client.delete_deployment(served.deployment.id)


def test_scoring_has_its_own_schedule_and_writes_a_file_for_each_run(project, scoring):
    train(project, 0, batch=BATCH)
    client, served = scoring(project)
    assert [(each.schedule.cron, each.schedule.timezone) for each in served.deployment.schedules] == [
        ("0 4 1 1 *", "Europe/Paris")
    ]
    assert not client.read_deployment_by_name("retrain/churn").schedules
    run, runner = client.create_flow_run_from_deployment(served.deployment.id), Runner(served)
    runner.admit()
    recovery = Reconciler(served, runner)
    eventually(lambda: recovery.tend() or client.read_flow_run(run.id).state.is_final(), pause=0.3)
    assert client.read_flow_run(run.id).state.is_completed()
    (written,) = (project.folder / "src/scored").iterdir()
    assert list(pd.read_csv(written).prediction == "yes") == list(pd.read_csv(project.data_file).usage > 0)

    assert list(code_for(project.spec()).files) == ["train.py"]

    project.change_spec(deploy={})
    assert flow_kinds_of(client, project.spec()) == [RETRAINING, SCORING, DECIDING]
    served.refresh()
    assert not served.deployment.schedules


def test_a_spec_that_will_not_load_is_told_as_a_failure_to_score(project, prefect_server, inbox, monkeypatch):
    project.write_spec(notify={"webhook": inbox.url}, deploy={"batch": {"no_such_key": 1}})
    monkeypatch.setenv(SPEC_VARIABLE, str(project.spec_file))
    assert SCORING.flow(return_state=True).is_failed()
    ((_, news),) = inbox.received
    assert news["subject"].startswith("Batch scoring")


@pytest.mark.azure
@pytest.mark.soak
def test_cancelling_a_scoring_run_stops_its_job(cloud, azure, scoring):
    train(cloud, 0, batch=BATCH)
    client, served = scoring(cloud)
    azure.no_nodes = True
    run, runner = client.create_flow_run_from_deployment(served.deployment.id), Runner(served)
    runner.admit()
    recovery = Reconciler(served, runner)
    job = eventually(
        lambda: recovery.tend() or azure.jobs.get(client.read_flow_run(run.id).labels.get(JOB_LABEL)),
        pause=0.3,
    )
    served.runs.move(run, Cancelling())
    eventually(lambda: recovery.tend() or job.status == "Canceled", pause=0.3)
    assert client.read_flow_run(run.id).state.is_cancelled()
