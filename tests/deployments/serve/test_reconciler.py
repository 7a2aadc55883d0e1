from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.events import emit_event
from prefect.states import Cancelled, Cancelling, Completed, Crashed, Failed, Pending, Running, Scheduled

from retrainer.core.base.events import Output, listening
from retrainer.core.errors import RetrainerError, TransientError
from retrainer.core.jobs import heartbeat, polling
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.records import Run
from retrainer.core.records.jobs import JobChanged
from retrainer.core.report.runs import runs_of
from retrainer.core.spec.sections.triggers import Triggers
from retrainer.deployments import flow_kinds
from retrainer.deployments.serve import alerts, liveness, reconciler
from retrainer.deployments.serve.reconciler import Reconciler
from retrainer.deployments.serve.resume_policy import after_crash
from tests.project import azure_in_soak, customers, eventually, is_gone
from tests.records import request
from tests.serving import marked, with_word


@azure_in_soak
def test_a_redeploy_leaves_the_job_and_a_cancel_stops_it(anywhere, deploy, warm_jobs):
    starts, _ = anywhere.write_held_script()
    script = anywhere.folder / "src/train.py"
    child = "import subprocess\nsubprocess.Popen(['sleep', '600'])\n"
    script.write_text(child + script.read_text())
    here = deploy(anywhere)
    # Anyone who reaches the server can make this edit, and Prefect's own launcher would obey it.
    here.client.update_deployment(here.served.deployment.id, DeploymentUpdate(entrypoint="other.py:flow"))
    run = here.trigger(force=True)
    (pid,) = here.tend_until(starts)
    family = [pid, *(child.pid for child in psutil.Process(pid).children())]

    here.runner.put_back(here.runner.stop())
    assert here.state(run).name == "AwaitingRestart"
    here.restart()
    here.tend()
    here.tend_until(lambda: " is running" in here.served.log.read_text())
    assert (starts(), [job.status for job in anywhere.jobs()]) == ([pid], ["running"])

    here.served.runs.move(run, Cancelling())
    here.tend_until(lambda: here.state(run).is_cancelled() and all(map(is_gone, family)), 30)
    assert (len(family), [job.status for job in anywhere.jobs()]) == (2, ["cancelled"])
    assert anywhere.versions() == with_word(marked(here.mark), "flow_process") == []
    assert f"The run was cancelled, and its job {anywhere.jobs()[0].name} has stopped." in here.log_of(run)


def begun_elsewhere(here):
    run = here.trigger()
    for state in (Pending(), Running()):
        here.served.runs.move(run, state)
    return run


def test_a_run_that_is_cancelled_while_it_waits_to_resume_loses_its_job(project, deploy, warm_jobs):
    starts, _ = project.write_held_script(triggers={"resume_seconds": 600})
    here = deploy(project)
    run = begun_elsewhere(here)
    project.workspace.connect(project.spec())
    for threshold, owner in ((1, str(run.id)), (2, "another run")):
        submit_or_attach(
            project.workspace.jobs, request(project, f"train.inputs.threshold={threshold}"), Run(owner)
        )
    eventually(lambda: len(starts()) == 2)
    here.served.runs.move(run, Crashed())
    here.tend()
    assert here.state(run).name == "Resuming"

    here.served.runs.move(run, Cancelling())
    here.tend()
    assert here.state(run).is_cancelled()
    assert [job.status for job in project.jobs()] == ["cancelled", "running"]
    here.tend()
    assert [each.outcome for each in runs_of(project.home, project.name)] == ["cancelled"]


def killed_while_waiting(here, run):
    """Ends the flow as a kill would, once it has started a job, and has it resumed."""

    def die(event):
        if isinstance(event, Output):
            raise SystemExit

    with listening(die), pytest.raises(SystemExit):
        here.carry_out(run)
    Reconciler(here.served, None).tend()
    assert here.state(run).name == "Resuming"


@azure_in_soak
def test_a_resumed_run_keeps_its_data_and_so_its_job(anywhere, deploy, warm_jobs):
    go = anywhere.folder / "go"
    anywhere.write_script(f"print('begun', flush=True); wait_for({str(go)!r}); save(output, threshold)")
    here = deploy(anywhere)
    run = here.trigger()
    killed_while_waiting(here, run)
    anywhere.write_data(customers(400))
    go.touch()
    result = here.carry_out(run).result()
    assert (result.outcome, result.data.rows, len(anywhere.jobs("train"))) == ("promoted", 300, 1)


@pytest.mark.parametrize("end", ["failed", pytest.param("cancelled", marks=pytest.mark.soak)])
def test_a_job_that_ended_badly_meanwhile_ends_the_resumed_run_until_a_retry_by_hand(
    project, deploy, warm_jobs, end
):
    go = project.folder / "go"
    project.write_script(f"print('begun', flush=True); wait_for({str(go)!r}); sys.exit(1)")
    here = deploy(project)
    run = here.trigger(force=True)
    killed_while_waiting(here, run)
    if end == "cancelled":
        project.workspace.jobs.cancel(project.jobs()[0].name)
    go.touch()
    eventually(lambda: project.jobs()[0].finished)
    assert end in here.carry_out(run).message
    assert len(project.jobs()) == 1
    here.served.runs.move(run, Scheduled())
    here.carry_out(run)
    assert [job.status for job in project.jobs()] == [end, "failed"]


def test_a_cancel_is_carried_out_after_the_deployment_was_deleted(project, deploy):
    here = deploy(project)
    run = here.trigger()
    here.tend()
    here.client.delete_deployment(here.served.deployment.id)
    here.served.refresh()
    here.served.runs.move(run, Cancelling(), force=True)
    here.tend()
    assert "its jobs were stopped" in here.state(run).message


def test_of_crashes_long_ago_only_the_last_is_resumed(project, deploy, monkeypatch):
    monkeypatch.setattr(reconciler, "STALE", timedelta(0))
    here = deploy(project)
    for _ in range(3):
        here.served.runs.move(begun_elsewhere(here), Crashed())
    Reconciler(here.served, None).tend()
    assert [run.state.name for run in here.runs()] == ["Failed", "Failed", "Resuming"]


def test_a_job_that_cannot_be_stopped_holds_up_no_other_run(project, deploy, monkeypatch):
    def expired(*_):
        raise RetrainerError("The login failed.")

    monkeypatch.setattr(flow_kinds, "cancel_jobs_of", expired)
    here = deploy(project)
    here.served.runs.move(begun_elsewhere(here), Cancelling())
    following = here.trigger()
    with pytest.raises(RetrainerError, match="login"):
        here.tend()
    assert here.runner.is_running(following)


def test_prefects_own_shutdown_is_no_cancel(project, deploy):
    here = deploy(project)
    run = begun_elsewhere(here)
    here.served.runs.move(run, Cancelled(message="Runner is shutting down."))
    Reconciler(here.served, None).tend()
    assert here.state(run).name == "AwaitingRestart"


def test_a_run_on_another_machine_is_dead_once_its_heartbeats_stop(project, deploy, monkeypatch):
    project.write_spec(triggers={"resume_seconds": 600})
    here, now = deploy(project), 0
    monkeypatch.setattr(liveness, "time", SimpleNamespace(monotonic=lambda: now))
    run = begun_elsewhere(here)
    for now in (0, 100, 200):  # noqa: B007
        beat = emit_event("prefect.flow-run.heartbeat", {"prefect.resource.id": f"prefect.flow-run.{run.id}"})
        eventually(lambda beat=beat: beat.id in here.served.runs.events(beat.event, beat.resource.id))
        here.tend()
    now = 300
    here.tend()
    assert here.state(run).is_running()
    now = 330
    here.tend()
    assert (here.state(run).name, "no sign of life" in here.state(run).message) == ("Resuming", True)


@pytest.mark.parametrize(("before", "then"), [(Pending, "Pending"), (Running, "Resuming")])
def test_silence_before_a_pool_starts_a_run_is_not_held_against_it(
    project, deploy, monkeypatch, before, then
):
    """The worker was slow to start it, or took it up again between two looks."""
    here, now = deploy(project), 0
    monkeypatch.setattr(liveness, "time", SimpleNamespace(monotonic=lambda: now))
    pooled, run = Reconciler(here.served, None), here.trigger()

    def state_at(seconds):
        nonlocal now
        now = seconds
        pooled.tend()
        return here.state(run).name

    here.served.runs.move(run, before(), force=True)
    assert [state_at(0), state_at(600)] == [before().name, then]
    here.served.runs.move(run, Running(), force=True)
    assert [state_at(602), state_at(700), state_at(730)] == ["Running", "Running", "Resuming"]


def test_a_run_that_is_killed_every_time_reaches_the_cap_and_blocks_no_other(project, deploy, inbox):
    project.write_spec(triggers={"max_resumes": 2, "resume_seconds": 0}, notify={"webhook": inbox.url})
    here = deploy(project)
    doomed, kills = here.trigger(), 0

    def killed_or_given_up():
        nonlocal kills
        for process in with_word(marked(here.mark), str(doomed.id)):
            process.kill()
            eventually(lambda process=process: is_gone(process.pid))
            kills += 1
        return here.state(doomed).is_failed()

    here.tend_until(killed_or_given_up)
    assert (kills, inbox.events()) == (3, ["retrainer.run.failed"])
    assert "resumed 2 times" in inbox.received[0][1]["text"]
    following = here.trigger()
    here.tend()
    assert here.runner.is_running(following)


def test_pauses_grow_and_a_retry_by_hand_starts_the_count_again():
    def pause(*history):
        state = after_crash(history, Triggers())
        return state.is_scheduled() and round(
            (state.state_details.scheduled_time - datetime.now(UTC)).total_seconds()
        )

    again = [Crashed(), Scheduled(name="Resuming")]
    assert [pause(*again * n, Crashed()) for n in range(4)] == [5, 10, 20, False]
    for end in (Failed(), Cancelled()):
        assert pause(*again * 3, end, Crashed()) == 5
    assert pause(*again * 3, Cancelled(message="Runner is shutting down."), Crashed()) is False
    assert pause(*[Scheduled(name="AwaitingRestart")] * 9, Crashed(name="Interrupted")) == 60


def test_an_outage_that_outlasts_a_tasks_retries_is_resumed(project, deploy, monkeypatch):
    def outage(*_):
        raise TransientError("The service is away.")

    monkeypatch.setattr("retrainer.flows.retraining.connect", outage)
    here = deploy(project)
    run = here.trigger()
    assert here.carry_out(run).name == "Interrupted"
    here.tend()
    assert here.state(run).name == "Resuming"


def test_a_job_that_nobody_waits_for_is_reported_once(anywhere, deploy, inbox, monkeypatch, cli, warm_jobs):
    starts, go = anywhere.write_held_script(notify={"webhook": inbox.url})
    here, jobs = deploy(anywhere), anywhere.workspace.jobs
    anywhere.workspace.connect(anywhere.spec())
    work = submit_or_attach(jobs, request(anywhere), Run("killed"))
    eventually(starts)
    alerts.report_abandoned(here.served)
    assert inbox.received == []

    monkeypatch.setattr(heartbeat, "ABANDONED_SECONDS", 0)
    returning = here.trigger()
    here.client.update_flow_run_labels(returning.id, {"retrainer.job": work.job.name})
    alerts.report_abandoned(here.served)
    assert inbox.received == []
    here.served.runs.move(returning, Failed())
    alerts.report_abandoned(here.served)
    here.restart()
    alerts.report_abandoned(here.served)
    ((_, body),) = inbox.received
    assert (body["event"], body["job"]) == ("retrainer.job.abandoned", work.job.name)
    assert "nobody waits for it" in cli("job", "list", "--spec", anywhere.spec_file)[1]

    # A run that attaches says so, and goes on saying so.
    monkeypatch.setattr(polling, "HEARTBEAT_SECONDS", 0.1)
    marks = set()

    def note(event):
        if isinstance(event, JobChanged):
            marks.add(heartbeat.last_heartbeat(event.job))
        if len(marks) > 2:
            go.touch()

    with listening(note):
        assert (
            polling.wait_for_job(jobs, submit_or_attach(jobs, work.request, Run("next"))).job.name
            == work.job.name
        )
    assert min(marks) < max(marks)


def test_a_long_silence_is_reported_once_for_each_stretch(project, deploy, inbox):
    project.write_spec(notify={"webhook": inbox.url, "overdue_days": 7})
    here = deploy(project)

    def told_by(days):
        here.restart()
        alerts.report_overdue(here.served, datetime.now(UTC) + timedelta(days))
        return len(inbox.received)

    here.served.runs.move(begun_elsewhere(here), Failed())
    assert [told_by(days) for days in (6, 8, 9, 15)] == [0, 1, 1, 2]
    assert inbox.received[0][1]["subject"] == "churn has had no successful run for 8 days."
    here.served.runs.move(run := begun_elsewhere(here), Completed(name="Kept"))
    assert [told_by(days) for days in (6, 8)] == [2, 3]
    # As Prefect Cloud does after a while. Counting from the deployment would be another stretch.
    here.client.delete_flow_run(run.id)
    assert told_by(8) == 3
