"""Every path of one job or trial, and the records kept in them."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from retrainer.backends.local.state.locks import is_held
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import note_once, read_or_restore, reading
from retrainer.core.errors import DamagedFileError
from retrainer.core.records import Failure, JobRequest, JobState

T = TypeVar("T")

SUPERVISOR_LOCK = "supervisor.lock"
SUPERVISOR_LOG = "supervisor.log"
_KEPT_BYTES = 6_000_000
_CUT = b"\n[Lines were cut here: a long log keeps its start and its end.]\n"
_WITHOUT_THE_JOB = (
    "The job counts as lost, and a run that needs it starts it again. Restore the file, or delete its folder."
)
_WITHOUT_TAGS = (
    "So it is forgotten whether that job's rows were flagged or accepted, or its model rejected. "
    "Restore the file, or delete it."
)


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def request_file(self) -> Path:
        return self.path / "request.json"

    @property
    def state_file(self) -> Path:
        """Written only by the supervisor, or by whoever finds the supervisor dead."""
        return self.path / "state.json"

    @property
    def tags_file(self) -> Path:
        return self.path / "tags.json"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def supervisor_lock(self) -> Path:
        """Held from before the folder has its name until the supervisor ends."""
        return self.path / SUPERVISOR_LOCK

    @property
    def process_lock(self) -> Path:
        """Inherited by the command, so it is held while any of its processes lives."""
        return self.path / "process.lock"

    @property
    def process_file(self) -> Path:
        return self.path / "process.json"

    @property
    def cancel_marker(self) -> Path:
        return self.path / "cancel"

    @property
    def expired_marker(self) -> Path:
        return self.path / "expired"

    @property
    def work(self) -> Path:
        """The command's own copy of the code, and its working directory."""
        return self.path / "work"

    @property
    def inputs(self) -> Path:
        return self.path / "inputs"

    @property
    def outputs(self) -> Path:
        return self.path / "outputs"

    def named_output(self, name: str, kind: str) -> Path:
        """Of a job file."""
        return self.outputs.joinpath("named", name, *([name] if kind == "uri_file" else []))

    def trial(self, number: int) -> "JobFolder":
        return JobFolder(self.path / "trials" / str(number))

    def with_trials(self) -> list["JobFolder"]:
        return [self, *map(JobFolder, self.path.glob("trials/*"))]

    def request(self) -> JobRequest:
        return _read(self.request_file, JobRequest.parse, _WITHOUT_THE_JOB)

    def write_request(self, request: JobRequest) -> None:
        """Before the folder has its name."""
        for file in (self.request_file, _copy_of(self.request_file)):
            file.write_text(request.model_dump_json(indent=2), encoding="utf-8")

    def state(self) -> JobState:
        try:
            return _read(self.state_file, JobState.model_validate_json, _WITHOUT_THE_JOB)
        except DamagedFileError as error:
            note_once(error.summary)
            lost = Failure(kind="lost", message=error.cause.rstrip("."))
        # From its request, which is written once.
        created = (self.request_file if self.request_file.exists() else self.path).stat().st_mtime
        # A supervisor that lives will write the file again.
        state = JobState(status="running", created=datetime.fromtimestamp(created, UTC))
        return state if is_held(self.supervisor_lock) else state.cut_short(lost)

    def created(self) -> datetime:
        """Much quicker than the whole state."""
        with suppress(DamagedFileError), reading(self.state_file) as file:
            return datetime.fromisoformat(json.loads(file.read_bytes())["created"])
        return self.state().created

    def write_state(self, state: JobState) -> None:
        write_atomically(self.state_file, text := state.model_dump_json())
        if state.finished:
            write_atomically(_copy_of(self.state_file), text)

    def tags(self) -> dict[str, str]:
        try:
            if self.tags_file.exists() or _copy_of(self.tags_file).exists():
                return _read(self.tags_file, lambda content: dict(json.loads(content)), _WITHOUT_TAGS)
        except DamagedFileError as error:
            note_once(error.summary)
        return {}

    def write_tags(self, tags: Mapping[str, str]) -> None:
        for file in (self.tags_file, _copy_of(self.tags_file)):
            write_atomically(file, json.dumps(dict(tags)))

    @property
    def has_long_log(self) -> bool:
        return self.log.exists() and self.log.stat().st_size > 4 * _KEPT_BYTES

    def trim_log(self) -> None:
        """Cuts the middle out of a long log. Its writers append, so they go on at the new end."""
        with suppress(OSError), self.log.open("a+b") as log:
            log.seek(-_KEPT_BYTES, os.SEEK_END)
            end = log.read()
            log.truncate(_KEPT_BYTES)
            log.write(_CUT + end)

    def say(self, line: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            print(line, file=log)


def _read(file: Path, parse: Callable[[bytes], T], remedy: str) -> T:
    return read_or_restore(file, _copy_of(file), parse, remedy)


def _copy_of(file: Path) -> Path:
    """Without one, a damaged record would cost the job a second time."""
    return file.with_suffix(".copy")
