"""Follows a job to its end, and turns a bad end into an error that says why."""

import re
import time

from retrainer.core.errors import JobError, RetrainerError, TransientError, disk_full
from retrainer.core.progress import JobChanged, Output, announce
from retrainer.core.records import Job, Work
from retrainer.core.workspace import Jobs

TAIL_LINES = 20


def wait(jobs: Jobs, work: Work) -> Work:
    """The work with its job completed. Raises if the job failed or was cancelled."""
    job = work.job
    if not job.finished:
        try:
            job = _follow(jobs, job)
        except KeyboardInterrupt:
            # Ctrl-C means that the job is not wanted. Any other end of this process leaves it running.
            jobs.cancel(job.name)
            raise
    if job.status != "completed":
        raise _error_for(jobs, job)
    return work.model_copy(update={"job": job})


def log_tail(jobs: Jobs, name: str) -> str:
    return "\n".join(jobs.logs(name, -8000)[0].splitlines()[-TAIL_LINES:])


def _follow(jobs: Jobs, job: Job) -> Job:
    began, offset = time.monotonic(), 0
    announce(JobChanged(job))
    while not job.finished:
        time.sleep(min(2, 0.1 + (time.monotonic() - began) / 100))
        latest = jobs.get(job.name)
        if latest is None:
            raise TransientError(f"Job {job.name} has vanished from the workspace.", "Run this again.")
        text, offset = jobs.logs(job.name, offset)
        if text:
            announce(Output(text))
        if latest != job:
            announce(JobChanged(latest))
        job = latest
    return job


def _error_for(jobs: Jobs, job: Job) -> RetrainerError:
    if job.failure is None:
        return JobError(
            f"Job {job.name} was cancelled, and nothing was registered.", "Run again to restart it."
        )
    cause = f"Job {job.name} failed: {job.failure.message}."
    if job.failure.kind == "disk_full":
        return disk_full()
    if job.failure.kind == "lost":
        return TransientError(cause, "Run again to restart it.", log_tail(jobs, job.name))
    failed_trials = [trial for trial in job.trials if trial.status == "failed"]
    shown = failed_trials[0].name if failed_trials else job.name
    fix = "Raise the limit" if job.failure.kind == "timeout" else "Fix the cause"
    log = log_tail(jobs, shown)
    if re.search(r"Run (with id=|')\w+'? not found", log):
        fix = "Remove the script's mlflow.set_tracking_uri call, since a job is given its own,"
    return JobError(
        cause,
        f"Nothing was registered. {fix} and run again. The whole log: retrainer job logs {shown}",
        log,
    )
