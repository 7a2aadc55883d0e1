"""What a workspace must do. Attempts, waiting, judging and promotion are written once, above this.

Every method may be called by several processes at once, and again after a crash at any point.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from retrainer.core.records import (
    Code,
    Compute,
    Dataset,
    Environment,
    Job,
    JobRequest,
    Lineage,
    ModelVersion,
    Packages,
    Preparation,
    Task,
)
from retrainer.core.spec.schema import ComputeSection


class Resources(Protocol):
    """`ensure` methods create what is missing, once per content. `preview` methods change nothing."""

    def ensure_data(self, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
        """Snapshot and split a file. Data that cannot be trained on raises UsageError and stores nothing."""

    def preview_data(self, path: Path, preparation: Preparation, task: Task | None) -> Dataset: ...

    def holdout_labels(self, dataset: Dataset) -> list[str]:
        """The holdout's target, in the order of its rows."""

    def ensure_code(self, code: Code) -> None:
        """Raises TransientError if the files no longer match `code.version`."""

    def ensure_environment(self, packages: Packages) -> Environment: ...

    def preview_environment(self, packages: Packages) -> Environment | None:
        """None if it would have to be built."""

    def restore_environment(self, environment: Environment) -> Environment:
        """An environment with the versions that an earlier job ran on."""

    def ensure_compute(self, compute: ComputeSection) -> Compute: ...

    def preview_compute(self, compute: ComputeSection) -> Compute: ...


class Jobs(Protocol):
    """A job outlives the process that created it. Once it has finished, only its tags change."""

    def create(self, name: str, request: JobRequest) -> bool:
        """Start a job, unless the name is taken. Returns whether this call started it."""

    def get(self, name: str) -> Job | None: ...

    def list(self, pipeline: str | None = None) -> list[Job]:
        """Oldest first, without trials."""

    def logs(self, name: str, offset: int = 0) -> tuple[str, int]:
        """A job's or trial's log from `offset`, and the next offset. A negative one counts from the end."""

    def cancel(self, name: str) -> None:
        """Stop a job and all that it started, and wait for that. Harmless on a finished job."""

    def tag(self, name: str, tags: Mapping[str, str]) -> None: ...

    def download(self, name: str, output: str, folder: Path) -> None:
        """Copy the files of a completed job's output into `folder`."""


class Models(Protocol):
    """Only winners are registered, so the latest version is the champion."""

    def versions(self, name: str) -> list[ModelVersion]:
        """Oldest first."""

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        """Register the model of `lineage.source`, or return the version that it already has.

        Raises ChampionChangedError unless the latest version is still `after`.
        """


class Workspace(Protocol):
    @property
    def resources(self) -> Resources: ...

    @property
    def jobs(self) -> Jobs: ...

    @property
    def models(self) -> Models: ...

    def connect(self) -> None:
        """Make the workspace ready for a run. Reading needs no call to this."""

    def in_use(self) -> AbstractContextManager[None]:
        """Keeps clean-up away from what a run has prepared but not yet registered."""
