"""A flow of the user's own, made of our tasks, has the guarantees that ours has."""

import json
import re
import runpy

import pytest
from prefect import flow, get_client
from prefect.exceptions import TerminationSignal
from prefect.flow_engine import run_flow
from prefect.runtime import flow_run
from prefect.states import AwaitingRetry, Cancelling, Crashed, Pending

from retrainer import JobError, tasks
from retrainer.core.base.events import listening
from retrainer.core.records.jobs import JobStarted
from tests.project import ROOT, customers, eventually

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def train(spec):
    connection = tasks.connect(spec)
    data = tasks.register_data(connection, spec)
    environment, compute = tasks.build_environment(connection, spec), tasks.ensure_compute(connection, spec)
    return tasks.submit_training(connection, spec, data, environment, compute)


def carry_out(here, run, own):
    here.served.runs.move(run, Pending())
    return run_flow(own, flow_run=here.client.read_flow_run(run.id), return_type="state")


def test_the_documented_flow_keeps_the_webhook_from_its_job_and_notifies(project, inbox, monkeypatch):
    monkeypatch.setenv("HOOK", inbox.url)
    monkeypatch.chdir(project.folder)
    seen = project.folder / "seen.json"
    project.write_script(
        f"""
        json.dump(list(os.environ), open({str(seen)!r}, "w"))
        save(output, threshold)
        """,
        notify={"webhook": "env:HOOK"},
    )
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.DOTALL)
    (example := project.folder / "own_flow.py").write_text(next(each for each in blocks if "@task" in each))
    own = runpy.run_path(str(example))["retrain_with_enough_rows"]

    with pytest.raises(ValueError, match="only 300 rows"):
        own(least_rows=1000)
    assert project.jobs() == []
    assert own().outcome == "promoted"
    assert inbox.events() == ["retrainer.run.failed", "retrainer.model.promoted"]
    assert {"HOOK", "PATH"} & set(json.loads(seen.read_text())) == {"PATH"}


def test_the_tasks_alone_withhold_the_webhook_and_a_flows_own_retry_is_a_new_attempt(
    project, deploy, monkeypatch
):
    monkeypatch.setenv("HOOK", "http://127.0.0.1:1/secret")
    project.write_script("print('sees', os.getenv('HOOK')); sys.exit(1)", notify={"webhook": "env:HOOK"})
    here = deploy(project)
    state = carry_out(here, here.trigger(), flow(retries=1)(lambda: train(project.spec())))
    assert isinstance(state.result(raise_on_failure=False), JobError)
    assert [project.workspace.jobs.logs(job.name)[0].strip() for job in project.jobs()] == ["sees None"] * 2


@pytest.mark.parametrize("evicted", [False, True])
def test_a_resumed_run_keeps_its_data_and_its_job_and_a_cancel_stops_that_job(project, deploy, evicted):
    starts, _ = project.write_held_script()
    here = deploy(project)
    run = here.trigger()

    def terminated(cancelled):
        def interrupt(event):
            if isinstance(event, JobStarted):
                eventually(starts)
                if cancelled:
                    with get_client(sync_client=True) as client:
                        client.set_flow_run_state(flow_run.id, Cancelling())
                raise TerminationSignal(15)

        @flow
        def own():
            with listening(interrupt), pytest.raises(TerminationSignal):
                train(project.spec())
            if evicted and not cancelled:
                # As Prefect does for a pod that is evicted.
                with get_client(sync_client=True) as client:
                    client.set_flow_run_state(flow_run.id, AwaitingRetry())
            return Crashed()

        return own

    carry_out(here, run, terminated(cancelled=False))
    assert [job.status for job in project.jobs()] == ["running"]
    project.write_data(customers(400))
    here.tend()
    carry_out(here, run, terminated(cancelled=True))
    assert (len(starts()), [job.status for job in project.jobs()]) == (1, ["cancelled"])
    assert f"The run was cancelled, and its job {project.jobs()[0].name} has stopped." in here.log_of(run)


def test_gc_is_refused_between_a_flows_tasks_and_allowed_once_it_has_ended(project, cli):
    @flow
    def own(fails):
        tasks.register_data(tasks.connect(spec := project.spec()), spec)
        codes.append(cli("gc", "--spec", project.spec_file)[0])
        assert not fails

    codes = []
    for fails in (False, True):
        own(fails, return_state=True)
        codes.append(cli("gc", "--spec", project.spec_file)[0])
    assert codes == [1, 0, 1, 0]
