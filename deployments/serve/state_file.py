"""What a service remembers about a spec between starts. Prefect and the workspace hold the rest."""

import threading
import uuid
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.records import VersionedRecord

_MOST_TOLD = 200


class _Stored(VersionedRecord):
    identity: str = ""
    told: tuple[str, ...] = ()
    completed: datetime | None = None


class ServiceState:
    """Only the process that holds the spec's lock may open this."""

    def __init__(self, file: Path) -> None:
        self._file, self._writing = file, threading.Lock()
        try:
            self._stored = _Stored.parse(file.read_bytes(), file)
        except (FileNotFoundError, ValueError, TypeError):
            # Losing it costs a repeated notification, and a slower recovery of one run.
            self._stored = _Stored()
        if not self._stored.identity:
            self._save(identity=uuid.uuid4().hex[:12])

    @property
    def identity(self) -> str:
        """Marks the runs that this service, or an earlier one in its place, has claimed."""
        return self._stored.identity

    def last_completion(self, seen: Iterable[datetime | None]) -> datetime | None:
        """The latest of these and of all earlier ones. Prefect Cloud deletes a run within a month."""
        with self._writing:
            latest = max(filter(None, [*seen, self._stored.completed]), default=None)
            if latest != self._stored.completed:
                self._save(completed=latest)
        return latest

    def has_told(self, key: str) -> bool:
        return key in self._stored.told

    def told(self, key: str) -> None:
        with self._writing:
            self._save(told=(*self._stored.told, key)[-_MOST_TOLD:])

    def _save(self, **changes: object) -> None:
        self._stored = self._stored.model_copy(update=changes)
        write_atomically(self._file, self._stored.model_dump_json())
