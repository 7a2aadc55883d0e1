"""Every path of one job or trial, and the records kept in them."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from retrainer.backends.local.state.locks import is_held
from retrainer.core.records import Failure, JobRequest, JobState
from retrainer.core.system.atomic_files import write_atomically
from retrainer.core.system.damage import damaged, passing_over, reading

SUPERVISOR_LOCK = "supervisor.lock"
SUPERVISOR_LOG = "supervisor.log"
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
        with reading(self.request_file, _WITHOUT_THE_JOB) as file:
            return JobRequest.model_validate_json(file.read_bytes())

    def state(self) -> JobState:
        with passing_over(self.state_file, _WITHOUT_THE_JOB) as file:
            return JobState.model_validate_json(file.read_bytes())
        # From its request, which is written once.
        created = (self.request_file if self.request_file.exists() else self.path).stat().st_mtime
        # A supervisor that lives will write the file again.
        state = JobState(status="running", created=datetime.fromtimestamp(created, UTC))
        lost = Failure(kind="lost", message=damaged(self.state_file).cause.rstrip("."))
        return state if is_held(self.supervisor_lock) else state.cut_short(lost)

    def created(self) -> datetime:
        """Much quicker than the whole state."""
        with passing_over(self.state_file, _WITHOUT_THE_JOB) as file:
            return datetime.fromisoformat(json.loads(file.read_bytes())["created"])
        return self.state().created

    def write_state(self, state: JobState) -> None:
        write_atomically(self.state_file, state.model_dump_json())

    def tags(self) -> dict[str, str]:
        if self.tags_file.exists():
            with passing_over(self.tags_file, _WITHOUT_TAGS) as file:
                return dict(json.loads(file.read_bytes()))
        return {}

    def say(self, line: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            print(line, file=log)
