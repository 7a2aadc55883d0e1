"""What later runs must know about a check is kept in its job's tags, so that any machine can read it."""

from typing import NamedTuple

from retrainer.core.errors import UsageError
from retrainer.core.records import Job, ModelVersion, Run
from retrainer.core.workspace.protocols import Jobs

# The run in which the check first found something.
FLAGGED_TAG = "retrainer.flagged"
# The champion's version when a person accepted the rows, a space, and the run that they did it in.
ACCEPTED_TAG = "retrainer.accepted"
# Who did, and why.
ACCEPTED_BY_TAG = "retrainer.accepted_by"
_LONGEST_TAG = 250
# The run that sent the `degraded` notification.
DEGRADED_TAG = "retrainer.degraded"


class Acceptance(NamedTuple):
    """A person's word that the new rows of a check job are right. `note` says who and why."""

    job: str
    note: str


def accept_rows(
    jobs: Jobs, pipeline: str, accepted: Acceptance, champion: ModelVersion | None, run: Run
) -> None:
    job = jobs.get(name := accepted.job)
    if job is None or (job.pipeline, job.step, job.status) != (pipeline, "check", "completed") or job.expired:
        raise UsageError(
            f"No rows were accepted, since {name[:200]!r} is not a completed check job of {pipeline}.",
            "Copy the job's name from the message of the run that was stopped.",
        )
    if champion and not is_accepted(job, champion):
        jobs.tag(
            name,
            {ACCEPTED_TAG: f"{champion.version} {run.id}", ACCEPTED_BY_TAG: accepted.note[:_LONGEST_TAG]},
        )


def is_accepted(job: Job, champion: ModelVersion) -> bool:
    """A rollback makes a new version, and so takes an acceptance back."""
    return job.tags.get(ACCEPTED_TAG, "").partition(" ")[0] == str(champion.version)


def claim_degraded_notification(jobs: Jobs, name: str, run: Run) -> bool:
    """False if another run has told of this check's result."""
    job = jobs.get(name)
    if job and DEGRADED_TAG in job.tags:
        return job.tags[DEGRADED_TAG] == run.id
    jobs.tag(name, {DEGRADED_TAG: run.id})
    return True
