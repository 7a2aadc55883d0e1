"""Whether, and when, a run that has crashed is tried again."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from prefect.client.schemas.objects import State
from prefect.states import Failed, Scheduled

from retrainer.core.records.formatting import counted
from retrainer.core.spec.sections.triggers import Triggers
from retrainer.flows.unattended import INTERRUPTED
from retrainer.tasks.runtime.resume_flow_run import ends_resumption

RESUMING = "Resuming"
_LONGEST_PAUSE = 3600
# A task has already retried, so the service behind it needs longer than a process does.
_OUTAGE_FACTOR = 12


def after_crash(history: Sequence[State[Any]], triggers: Triggers) -> State[Any]:
    """`history` ends in the crash. The run keeps its id, so that even a forced one attaches to its jobs."""
    resumes = 0
    for state in history:
        # A retry by hand starts the count again.
        resumes = 0 if ends_resumption(state) else resumes + (state.name == RESUMING)
    crash = history[-1]
    if resumes >= triggers.max_resumes:
        return Failed(
            message=f"It was resumed {counted(resumes, 'time')}, which is triggers.max_resumes, and has "
            f"crashed again. {crash.message or ''}".strip()
        )
    pause = (
        triggers.resume_seconds * 2 ** min(resumes, 20) * (_OUTAGE_FACTOR if crash.name == INTERRUPTED else 1)
    )
    return Scheduled(
        scheduled_time=datetime.now(UTC) + timedelta(seconds=min(pause, _LONGEST_PAUSE)),
        name=RESUMING,
        message=f"Resume {resumes + 1} of at most {triggers.max_resumes}. {crash.message or ''}".strip(),
    )


def after_restart() -> State[Any]:
    """A redeploy is no crash, and counts toward no cap."""
    return Scheduled(
        name="AwaitingRestart", message="Its service has stopped. Its job goes on, and is attached to again."
    )
