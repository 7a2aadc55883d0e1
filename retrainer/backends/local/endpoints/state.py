"""What a local endpoint should be serving, as a file. Its server makes itself match that."""

import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import reading
from retrainer.core.errors import RetrainerError
from retrainer.core.records import Environment, Record, VersionedRecord
from retrainer.core.spec.sections.deploy import Kind


class DeploymentState(Record):
    """One deployment."""

    version: int
    # The model's folder among the registry's.
    entry: str
    environment: Environment
    variables: dict[str, str] = Field(default_factory=dict)
    instances: int = 1
    timeout: float | None = None


class State(VersionedRecord):
    owner: str
    port: int = 0
    max_body_mb: int = 0
    deployments: dict[str, DeploymentState] = Field(default_factory=dict)
    traffic: dict[str, int] = Field(default_factory=dict)


class EndpointFolder:
    def __init__(self, layout: Layout, kind: Kind, name: str) -> None:
        self.layout, self.name, self.path = layout, name, layout.endpoints / kind / name
        self.key_file = self.path / "key"
        # Held for as long as the server lives.
        self.lock = self.path / "server.lock"
        self.pid_file = self.path / "server.pid"
        self.log = self.path / "server.log"
        self._state_file = self.path / "endpoint.json"

    def deployment(self, name: str) -> Path:
        return self.path / "deployments" / name

    def log_of(self, deployment: str) -> Path:
        return self.deployment(deployment) / "instances.log"

    def read(self) -> State | None:
        with (
            reading(self._state_file, "Delete it, and run `retrainer deploy`.") as file,
            suppress(FileNotFoundError),
        ):
            return State.parse(file.read_bytes(), file)
        return None

    def state(self) -> State:
        if (found := self.read()) is None:
            raise RetrainerError(f"The endpoint {self.name} has been removed.", "Run `retrainer deploy`.")
        return found

    def write(self, state: State) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_atomically(self._state_file, state.model_dump_json(indent=2))

    def change(self, **fields: object) -> None:
        self.write(self.state().model_copy(update=fields))

    def hold(self, name: str, deployment: DeploymentState) -> None:
        self.change(deployments=self.state().deployments | {name: deployment})

    def drop(self, name: str) -> None:
        self.change(deployments={key: each for key, each in self.state().deployments.items() if key != name})

    def empty(self) -> None:
        self.change(deployments={}, traffic={})
        shutil.rmtree(self.path / "deployments", ignore_errors=True)


def tail(log: Path, lines: int = 20) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 8000))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except FileNotFoundError:
        return ""
