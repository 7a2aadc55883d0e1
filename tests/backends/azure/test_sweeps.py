import pytest

from retrainer.core.attempts import submit
from retrainer.core.errors import JobError
from retrainer.core.records import Run
from retrainer.core.waiting import wait
from tests.project import grid
from tests.records import request

pytestmark = pytest.mark.azure

SCRIPT = "save(output, 0); log('fit', threshold); time.sleep(600 * (threshold > 8))"


def finish(project, *overrides):
    jobs = project.workspace.jobs
    return wait(jobs, submit(jobs, request(project, *overrides), Run("test"))).job


def test_a_sweep_that_azure_cancels_at_its_timeout_keeps_its_finished_trials(cloud, azure):
    cloud.write_script(SCRIPT, sweep=grid(1, 9, max_concurrent_trials=1, timeout=3, trial_timeout=600))
    job = finish(cloud)
    assert (azure.jobs[job.name].status, job.status) == ("Canceled", "completed")
    assert [trial.status for trial in job.trials] == ["completed", "cancelled"]
    assert finish(cloud).name == job.name


def test_a_hanging_trial_is_stopped_by_the_service(cloud):
    cloud.write_script(SCRIPT, sweep=grid(9, 1, trial_timeout=2))
    hung, done = finish(cloud).trials
    assert (hung.status, hung.failure.kind, hung.score, done.score) == ("failed", "timeout", None, 1)


def test_trials_that_the_search_has_not_indexed_are_found(cloud, azure):
    cloud.write_script(SCRIPT, sweep=grid(1))
    azure.search_lags = True
    assert [(trial.inputs, trial.score) for trial in finish(cloud).trials] == [({"threshold": 1}, 1)]


def test_a_running_sweep_whose_trials_are_all_queued_meets_the_queue_deadline(cloud, azure):
    cloud.write_script(SCRIPT, sweep=grid(1, 2))
    azure.no_nodes = True
    with pytest.raises(JobError, match="in the queue for serverless"):
        finish(cloud, "train.limits.queue_timeout=0.5")
    assert {job.status for job in azure.jobs.values()} == {"Canceled"}
