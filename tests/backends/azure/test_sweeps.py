import pytest

from retrainer.core.errors import JobError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Run
from tests.project import grid
from tests.records import request
from tests.stand_in.web import RefusalError

pytestmark = pytest.mark.azure

SCRIPT = "save(output, 0); log('fit', threshold); time.sleep(600 * (threshold > 8))"


def finish(project, *overrides):
    jobs = project.workspace.jobs
    return wait_for_job(jobs, submit_or_attach(jobs, request(project, *overrides), Run("test"))).job


def test_a_sweep_that_azure_cancels_at_its_timeout_keeps_its_finished_trials(cloud, azure):
    cloud.write_script(SCRIPT, sweep=grid(1, 9, max_concurrent_trials=1, timeout=60, trial_timeout=600))
    azure.hurry = 15
    job = finish(cloud)
    assert (azure.jobs[job.name].status, job.status) == ("Canceled", "completed")
    assert [trial.status for trial in job.trials] == ["completed", "cancelled"]
    assert finish(cloud).name == job.name


def test_a_hanging_trial_is_stopped_by_the_service(cloud, azure):
    cloud.write_script(SCRIPT, sweep=grid(9, 1, trial_timeout=2))
    azure.hurry = 20
    hung, done = finish(cloud).trials
    assert (hung.status, hung.failure.kind, hung.score, done.score) == ("failed", "timeout", None, 1)


@pytest.mark.parametrize("search", ["lags", "fails"])
def test_trials_that_the_search_does_not_give_are_found_and_not_taken_for_queued(cloud, azure, search):
    cloud.write_script(f"time.sleep(4); {SCRIPT}", sweep=grid(1))
    azure.search_lags = True
    if search == "fails":
        azure.inject(RefusalError(400, "BadRequest"), "search_runs", times=1000)
    trials = finish(cloud, "train.limits.queue_timeout=3").trials
    assert [(trial.inputs, trial.score) for trial in trials] == [({"threshold": 1}, 1)]


def test_a_running_sweep_whose_trials_are_all_queued_meets_the_queue_deadline(cloud, azure):
    cloud.write_script(SCRIPT, sweep=grid(1, 2))
    azure.no_nodes = True
    with pytest.raises(JobError, match="in the queue for serverless"):
        finish(cloud, "train.limits.queue_timeout=0.5")
    assert {job.status for job in azure.jobs.values()} == {"Canceled"}
