"""When a job ran and why it failed. The job service says neither, and MLflow starts a run as it is queued."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from retrainer.backends.azure.client import sdk_private
from retrainer.backends.azure.client.errors import ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.status.status_mapping import failure_from
from retrainer.core.errors import UsageError
from retrainer.core.records import Failure, JobState

S = TypeVar("S", bound=JobState)


@dataclass(frozen=True)
class RunEntry:
    """`failure` means something only for a job that has failed."""

    started: datetime | None
    ended: datetime | None
    failure: Failure


# Every later attempt reads this one, so a record that is gone must not block them.
_UNREADABLE = RunEntry(None, None, Failure(kind="error", message="its reason could not be read"))


class RunHistory:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._entries: dict[str, RunEntry] = {}

    def of(self, name: str, *, finished: bool) -> RunEntry:
        """Asks again only for a time that is still to come."""
        known = self._entries.get(name)
        if known is None or not (known.ended if finished else known.started):
            known = self._entries[name] = self._read(name)
        return known

    def timed(self, name: str, state: S) -> S:
        if state.ended if state.finished else state.started:
            return state
        entry = self.of(name, finished=state.finished)
        ended = entry.ended if state.finished else None
        return state.model_copy(update={"started": entry.started, "ended": ended})

    def _read(self, name: str) -> RunEntry:
        try:
            run = self._session.call(
                f"read the history of {name}", lambda c: sdk_private.run_history(c, name)
            )
        except (UsageError, ForbiddenError):
            return _UNREADABLE
        error = json.dumps(run.error.as_dict()) if run.error else ""
        return RunEntry(run.start_time_utc, run.end_time_utc, failure_from(error))
