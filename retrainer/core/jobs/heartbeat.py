"""Whether anybody still waits for a job. A run that does says so on the job, where any process can see it."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from retrainer.core.errors import RetrainerError
from retrainer.core.jobs.attempts import FLOW_RUN_TAG
from retrainer.core.records import Job, JobEntry
from retrainer.core.records.jobs import JOB_FILE, PIPELINE_STEP
from retrainer.core.workspace.protocols import Jobs

HEARTBEAT_TAG = "retrainer.awaited"
HEARTBEAT_SECONDS = 60
# Two missed marks, the longest pause between looks, and some skew between clocks.
ABANDONED_SECONDS = 180


def last_heartbeat(job: Job) -> datetime:
    try:
        return datetime.fromisoformat(job.tags[HEARTBEAT_TAG]).astimezone(UTC)
    except (KeyError, ValueError):
        return job.created


def send_heartbeat(jobs: Jobs, name: str) -> None:
    # At worst the job is reported as abandoned, which stops nothing.
    with suppress(RetrainerError, OSError):
        jobs.tag(name, {HEARTBEAT_TAG: datetime.now(UTC).isoformat()})


def abandoned_jobs(jobs: Jobs, listed: Iterable[JobEntry]) -> list[Job]:
    return [
        job
        for job in _unfinished(jobs, listed)
        # A job file may be submitted with no wish to wait, and a step's pipeline waits for it.
        if job.step not in (JOB_FILE, PIPELINE_STEP)
        and (datetime.now(UTC) - last_heartbeat(job)).total_seconds() > ABANDONED_SECONDS
    ]


def unfinished_jobs_of(jobs: Jobs, pipeline: str, run: str) -> list[Job]:
    """Those that this run started."""
    return [job for job in _unfinished(jobs, jobs.list(pipeline)) if job.tags.get(FLOW_RUN_TAG) == run]


def cancel_jobs_of(jobs: Jobs, pipeline: str, run: str, awaited: str | None, since: datetime) -> list[str]:
    """Cancels the job that a cancelled run waited for, and any other that it started.

    A job is left alone if another run has taken it up after `since`.
    """

    def stop(job: Job | None) -> list[str]:
        if job is None or job.finished or (HEARTBEAT_TAG in job.tags and last_heartbeat(job) > since):
            return []
        jobs.cancel(job.name)
        return [job.name]

    # That one first, since a long history is slow to list.
    stopped = stop(jobs.get(awaited)) if awaited else []
    for job in unfinished_jobs_of(jobs, pipeline, run):
        stopped += stop(job)
    return stopped


def _unfinished(jobs: Jobs, listed: Iterable[JobEntry]) -> list[Job]:
    """A list holds no tags, so each is read."""
    found = (jobs.get(entry.name) for entry in listed if not entry.finished)
    return [job for job in found if job and not job.finished]
