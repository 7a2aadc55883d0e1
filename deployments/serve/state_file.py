"""What a service remembers about a spec between starts. Prefect and the workspace hold the rest."""

import threading
import uuid
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from retrainer.core.errors import UsageError
from retrainer.core.system.atomic_files import write_atomically

FORMAT = 1
_MOST_TOLD = 200


class _Stored(BaseModel):
    format: int = FORMAT
    identity: str = ""
    told: list[str] = []
    completed: datetime | None = None


class ServiceState:
    """Only the process that holds the spec's lock may open this."""

    def __init__(self, file: Path) -> None:
        self._file, self._writing = file, threading.Lock()
        try:
            self._stored = _Stored.model_validate_json(file.read_bytes())
        except (FileNotFoundError, ValidationError):
            # Losing it costs a repeated notification, and a slower recovery of one run.
            self._stored = _Stored()
        if self._stored.format > FORMAT:
            raise UsageError(
                f"{file} has format {self._stored.format}, and this release reads up to {FORMAT}.",
                "Upgrade retrainer.",
            )
        if not self._stored.identity:
            self._stored.identity = uuid.uuid4().hex[:12]
            write_atomically(file, self._stored.model_dump_json())

    @property
    def identity(self) -> str:
        """Marks the runs that this service, or an earlier one in its place, has claimed."""
        return self._stored.identity

    def last_completion(self, seen: Iterable[datetime | None]) -> datetime | None:
        """The latest of these and of all earlier ones. Prefect Cloud deletes a run within a month."""
        with self._writing:
            latest = max(filter(None, [*seen, self._stored.completed]), default=None)
            if latest != self._stored.completed:
                self._stored.completed = latest
                write_atomically(self._file, self._stored.model_dump_json())
        return latest

    def has_told(self, key: str) -> bool:
        return key in self._stored.told

    def told(self, key: str) -> None:
        with self._writing:
            self._stored.told = [*self._stored.told, key][-_MOST_TOLD:]
            write_atomically(self._file, self._stored.model_dump_json())
