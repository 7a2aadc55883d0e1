import pytest

from retrainer.core.jobs.attempts import (
    CONDITIONS_TAG,
    FLOW_RUN_TAG,
    conditions_of,
    next_attempt,
    submit_or_attach,
)
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Failure, Run
from tests.records import job, request


def failed(kind="error", conditions="same", run="earlier"):
    tags = {CONDITIONS_TAG: conditions, FLOW_RUN_TAG: run}
    return job("failed", failure=Failure(kind=kind, message=""), tags=tags)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([], ("create", 1)),
        ([job("queued")], ("attach", 1)),
        ([failed(), job("running")], ("attach", 2)),
        ([failed(), job("completed")], ("reuse", 2)),
        ([job("completed", expired=True)], ("create", 2)),
        ([failed()] * 2, ("create", 3)),
        ([failed(), failed("timeout"), failed()], ("refuse", 3)),
        ([failed(), job("cancelled"), failed("lost"), failed("disk_full"), failed()], ("create", 6)),
        ([failed(conditions="a shorter timeout")] * 3, ("create", 4)),
        ([*[failed()] * 3, job("completed", expired=True), failed()], ("create", 6)),
        ([job("completed"), job("cancelled"), failed()], ("reuse", 1)),
    ],
)
def test_the_next_step_follows_from_the_attempts(history, expected):
    decision = next_attempt(history, "same", Run("now"))
    assert (decision.action, decision.number) == expected


def test_force_takes_one_new_attempt_and_its_retries_attach():
    forced = Run("now", force=True)
    assert next_attempt([job("completed")], "same", forced).action == "create"
    assert next_attempt([failed()] * 3, "same", forced).action == "create"
    assert (
        next_attempt([job("completed"), job("running", tags={FLOW_RUN_TAG: "now"})], "same", forced).action
        == "attach"
    )
    assert next_attempt([*[failed()] * 3, failed("lost", run="now")], "same", forced).action == "create"


@pytest.mark.parametrize("change", ["train.limits.timeout=60", "compute.max_instances=1"])
def test_changing_a_timeout_or_the_compute_resets_the_count(project, change):
    assert conditions_of(request(project, change)) != conditions_of(request(project))


def test_a_cancelled_job_is_never_what_a_new_one_is_compared_with(project, warm_jobs):
    project.write_script("threshold == 2 and wait_for('never'); save(output, threshold)")
    jobs = project.workspace.jobs

    def submit(threshold, run):
        return submit_or_attach(
            jobs, request(project, f"train.inputs.threshold={threshold}"), Run(run), names_changes=True
        )

    first = wait_for_job(jobs, submit(1, "first"), Run("first")).job
    for run in ("cancelled", "again"):
        work = submit(2, run)
        assert (work.why, work.compared_with) == (("input threshold changed from 1 to 2",), first.name)
        jobs.cancel(work.job.name)
