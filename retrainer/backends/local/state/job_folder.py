"""Every path of one job or trial, and the records kept in them."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from retrainer.core.records import JobRequest, JobState
from retrainer.core.system.atomic_files import write_atomically

SUPERVISOR_LOCK = "supervisor.lock"
SUPERVISOR_LOG = "supervisor.log"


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
        return JobRequest.model_validate_json(self.request_file.read_bytes())

    def state(self) -> JobState:
        return JobState.model_validate_json(self.state_file.read_bytes())

    def created(self) -> datetime:
        """Much quicker than the whole state."""
        return datetime.fromisoformat(json.loads(self.state_file.read_bytes())["created"])

    def write_state(self, state: JobState) -> None:
        write_atomically(self.state_file, state.model_dump_json())

    def tags(self) -> dict[str, str]:
        return dict(json.loads(self.tags_file.read_bytes())) if self.tags_file.exists() else {}

    def say(self, line: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            print(line, file=log)
