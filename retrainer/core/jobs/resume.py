"""Resumes an interrupted job: its next attempt takes over checkpoints and trials, and may change compute.

A job that is still running needs no next attempt. `attempts.py` attaches to it.
"""

import math
from collections.abc import Sequence
from itertools import takewhile

from retrainer.core.jobs.placeholders import CHECKPOINTS, placeholders
from retrainer.core.records import FALLBACK_TAG, Job, JobRequest

CHECKPOINTS_TAG = "retrainer.checkpoints"
_INTERRUPTIONS = ("lost", "disk_full")


def keeps_checkpoints(request: JobRequest) -> bool:
    return request.step != "job" and CHECKPOINTS in placeholders(request.command)


def is_longer(timeout: float | None, earlier: float | None) -> bool:
    return (timeout or math.inf) > (earlier or math.inf)


def next_attempt_request(request: JobRequest, name: str, history: Sequence[Job]) -> JobRequest:
    """The request as attempt `name` runs it. `history` holds the attempts that it may follow on from."""
    unfinished = list(
        takewhile(lambda job: job.status != "completed" or job.needs_more_time, reversed(history))
    )
    if keeps_checkpoints(request):
        folder = unfinished[0].tags.get(CHECKPOINTS_TAG, name) if unfinished else name
        request = request.model_copy(
            update={"checkpoints": folder, "tags": request.tags | {CHECKPOINTS_TAG: folder}}
        )
    if request.sweep:
        # One that failed by itself had no trial worth keeping.
        cut_off = takewhile(lambda job: not job.failure or job.failure.kind in _INTERRUPTIONS, unfinished)
        request = request.model_copy(update={"follows": tuple(job.name for job in cut_off)})
    compute = request.compute
    preemptions = sum(job.failure is not None and job.failure.kind == "lost" for job in unfinished)
    if compute.fallback is None or preemptions < compute.fallback_after:
        return request
    queue = {key: value for key, value in request.fields.get("queue_settings", {}).items() if value != "spot"}
    return request.model_copy(
        update={
            "compute": compute.fallback,
            "fields": request.fields | {"queue_settings": queue},
            "tags": request.tags | {FALLBACK_TAG: f"after {preemptions} preemptions"},
        }
    )
