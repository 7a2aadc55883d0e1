"""Remembers that a promotion is yet to be announced, so that a kill cannot keep it from people.

The note is a tag of the model's first job, which any machine can read.
"""

from retrainer.core.records import Lineage
from retrainer.core.workspace.protocols import Jobs

_TAG = "retrainer.unannounced"


def owe_announcement(jobs: Jobs, model: Lineage) -> None:
    """Before the model is registered."""
    if model.jobs and jobs.get(model.jobs[0]):
        jobs.tag(model.jobs[0], {_TAG: model.entry})


def is_unannounced(jobs: Jobs, model: Lineage) -> bool:
    job = jobs.get(model.jobs[0]) if model.jobs else None
    return job is not None and job.tags.get(_TAG) == model.entry


def mark_announced(jobs: Jobs, model: Lineage) -> None:
    jobs.tag(model.jobs[0], {_TAG: "none"})
