import subprocess

import pytest

from retrainer.backends.azure import jobs as azure_jobs
from retrainer.backends.azure.client.blobs import Blobs
from retrainer.backends.azure.status.artifacts import artifacts_of, model_folder
from retrainer.core.base.events import Note, listening
from retrainer.core.errors import JobError, UsageError
from retrainer.core.jobs import polling
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Run
from tests.records import request

pytestmark = pytest.mark.azure


def test_ctrl_c_during_submission_cancels_the_job(cloud, azure, monkeypatch):
    cloud.write_script("time.sleep(600)")
    send = azure_jobs.submit_job

    def interrupted(*args):
        send(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(azure_jobs, "submit_job", interrupted)
    with pytest.raises(KeyboardInterrupt):
        submit_or_attach(cloud.workspace.jobs, request(cloud), Run("test"))
    assert [job.status for job in azure.jobs.values()] == ["Canceled"]


@pytest.mark.slow
def test_a_one_hour_job_takes_under_200_status_calls(cloud, azure, monkeypatch):
    _, go = cloud.write_held_script()
    work = submit_or_attach(cloud.workspace.jobs, request(cloud), Run("test"))

    class Clock:
        """The waiter's hour passes at once, and then the job ends."""

        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            if self.now >= 3600:
                go.touch()
                azure.jobs[work.job.name].thread.join()

    monkeypatch.setattr(polling, "time", clock := Clock())
    azure.requests.clear()
    assert wait_for_job(cloud.workspace.jobs, work).job.status == "completed"
    assert clock.now >= 3600
    assert 120 < [kind for kind, _, _ in azure.requests].count("get_job") < 200


def test_a_running_job_that_escapes_the_budget_or_is_forced_aside_is_named(cloud, azure):
    cloud.write_script("time.sleep(600)")
    jobs, events = cloud.workspace.jobs, []
    first = submit_or_attach(jobs, request(cloud), Run("first")).job.name
    assert any(
        "keeps the limits" in n
        for n in make_plan(cloud.workspace, cloud.spec("budget.max_node_hours=1")).notes
    )
    with listening(events.append):
        submit_or_attach(jobs, request(cloud), Run("same"))
        submit_or_attach(jobs, request(cloud), Run("second", force=True))
    (note,) = [event.text for event in events if isinstance(event, Note)]
    assert note.endswith(f"job cancel {first}")


@pytest.mark.soak
def test_force_lifts_the_cap_on_failed_preparing_jobs(cloud, azure):
    azure.storage.put(azure.container("lake"), "a.csv", cloud.data_file.read_bytes())
    spec, ensure = (
        cloud.spec("data.path=azureml://datastores/lake/paths/a.csv"),
        cloud.workspace.resources.ensure_data,
    )
    azure.doomed += [
        ({"code": "UserError", "message": "Permission denied."}, "user_logs/std_log.txt", "")
    ] * 3
    for message in ("denied", "denied", "denied", "--force"):
        with pytest.raises(JobError, match=message):
            ensure(spec, None, Run("test"))
    assert ensure(spec, None, Run("forced", force=True)).rows == 300


def test_a_login_in_the_git_remote_stays_here(cloud, azure, monkeypatch):
    monkeypatch.chdir(cloud.folder)
    subprocess.run(
        "git init -q . && git remote add origin http://me:hunter2@127.0.0.1/r.git", shell=True, check=True
    )
    cloud.write_script()
    submit_or_attach(cloud.workspace.jobs, request(cloud), Run("test"))
    assert not any("hunter2" in str(sent.body) for _, sent, _ in azure.requests)


def test_a_variable_in_a_package_url_is_refused(cloud):
    cloud.write_script(
        environment={"pip_requirements": ["--extra-index-url https://me:${TOKEN}@127.0.0.1/simple"]}
    )
    with pytest.raises(UsageError, match="without your variables"):
        make_plan(cloud.workspace, cloud.spec())


def test_a_program_runs_and_of_two_models_the_last_saved_counts(cloud, azure):
    cloud.write_script("""
        for name, second in (("checkpoint", 1), ("best", 2)):
            save(f"{output}/{name}", 0)
            with open(f"{output}/{name}/MLmodel", "a") as file:
                file.write(f"\\nutc_time_created: '2026-01-01 00:00:0{second}.000000'\\n")
    """)
    (cloud.folder / "src/run.sh").write_text('#!/bin/sh\nexec python train.py "$@"\n')
    jobs = cloud.workspace.jobs
    work = submit_or_attach(
        jobs, request(cloud, "train.command=./run.sh ${{inputs.data}} ${{outputs.model}} 0"), Run("test")
    )
    assert (
        model_folder(Blobs(cloud.workspace.session), artifacts_of(wait_for_job(jobs, work).job.name))
        == "outputs/model/best"
    )
