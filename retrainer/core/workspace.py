"""What a workspace must do. Attempts, waiting, judging and promotion are written once, above this.

Every method may be called by several processes at once, and again after a crash at any point.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from retrainer.core.data.listing import Listing
from retrainer.core.deploying.endpoints import BatchEndpoints, OnlineEndpoints
from retrainer.core.doctor.diagnostics import Diagnostics
from retrainer.core.monitoring.store import MonitorStore
from retrainer.core.records import (
    Asset,
    Code,
    Compute,
    Connection,
    Dataset,
    Environment,
    Job,
    JobEntry,
    JobRequest,
    Lineage,
    ModelVersion,
    Run,
    Step,
    Target,
)
from retrainer.core.registry.candidates import Approvals
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.loading import Submission


class Resources(Protocol):
    """`ensure` methods create what is missing, once per content. `preview` methods change nothing."""

    def ensure_data(
        self, spec: Spec, champion: ModelVersion | None, run: Run, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        """Snapshot and split the data. Data that cannot be trained on raises UsageError.

        For a changed recipe, `rival_cutoffs` are the times up to which the champion's has been trained.
        """

    def preview_data(
        self, spec: Spec, champion: ModelVersion | None, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset | None:
        """None if only a job could tell."""

    def listing(self, spec: Spec) -> Listing:
        """The data's files as they are now. Empty while there are none."""

    def schema(self, dataset: Dataset) -> str:
        """The JSON that tells `training.predict` how to read rows."""

    def part(self, dataset: Dataset, name: str) -> bytes:
        """One of the files in `training.common.files`."""

    def head(self, dataset: Dataset, name: str, length: int) -> bytes:
        """Up to that much of the start of such a file."""

    def holdout_labels(self, dataset: Dataset) -> list[str]:
        """The holdout's target, in the order of its rows."""

    def keep_options(self, spec: Spec, text: str) -> Asset:
        """Stores JSON that is too long for a job's command."""

    def receive(self, spec: Spec, dataset: Dataset, parts: Path) -> Dataset:
        """Store the few parts that come with a released model. Returns the dataset as it is known here."""

    def environment_of(self, spec: Spec, model: Path, trained_in: Environment) -> Environment:
        """One in which a model from another workspace loads."""

    def ensure_code(self, code: Code) -> None:
        """Raises TransientError if the files no longer match `code.version`."""

    def ensure_environment(self, spec: Spec) -> Environment: ...

    def preview_environment(self, spec: Spec) -> Environment | None:
        """None if only a build could tell what it would hold."""

    def restore_environment(self, environment: Environment) -> Environment:
        """An environment with the versions that an earlier job ran on."""

    def ensure_compute(self, spec: Spec) -> Compute:
        """Never changes a target that exists: its notes say where that differs from the spec."""

    def preview_compute(self, spec: Spec) -> Compute: ...


class Targets(Protocol):
    def list(self) -> Sequence[Target]: ...

    def start(self, name: str) -> None:
        """Start a compute instance, and wait for that. Harmless on one that runs."""

    def stop(self, name: str) -> None: ...


class Jobs(Protocol):
    """A job outlives the process that created it. Once it has finished, only its tags change."""

    def pause(self, waited: float) -> float:
        """The seconds to the next look at a job that has been awaited for this long."""

    def create(self, name: str, request: JobRequest) -> bool:
        """Start a job, unless the name is taken. Returns False if it is seen to be."""

    def get(self, name: str) -> Job | None: ...

    def list(self, pipeline: str | None = None, *, timed: bool = False) -> Sequence[JobEntry]:
        """Oldest first. Unless `timed`, an entry may lack its start and its end."""

    def latest(self, pipeline: str, step: Step, *, other_than: str) -> Job | None:
        """The newest job of that step that was not cancelled, nor named with the prefix `other_than`."""

    def logs(self, name: str, offset: int = 0) -> tuple[str, int]:
        """A page of a job's or trial's log, and the next offset. A negative offset counts from the end."""

    def cancel(self, name: str) -> None:
        """Stop a job and all that it started, and wait for that. Harmless on a finished job."""

    def request(self, name: str) -> JobRequest:
        """What a job that exists was created from."""

    def reports(self, run_id: str, metric: str) -> Sequence[float]:
        """Each value that an MLflow run has logged for a metric."""

    def attach(self, run_id: str, folder: Path, place: str) -> None:
        """Add files to an MLflow run's artifacts, under a `place` that is new."""

    def annotate(self, run_id: str, metrics: Mapping[str, float], description: str) -> None:
        """Log metrics to an MLflow run, and set its description, which is Markdown."""

    def tag(self, name: str, tags: Mapping[str, str]) -> None: ...

    def outputs(self, name: str, request: JobRequest) -> dict[str, str]:
        """Where the outputs of a job file's job or trial are, by name. `default` is its ./outputs."""

    def download(self, name: str, output: str, folder: Path) -> None:
        """Copy the files of a completed job's output into `folder`."""


class Models(Protocol):
    """Only winners are registered, so the latest version is the champion."""

    def versions(self, name: str) -> list[ModelVersion]:
        """Oldest first. Raises RetrainerError if the registry has lost versions that it can restore."""

    def restore(self, name: str) -> list[ModelVersion]:
        """Register again the versions that the registry has lost but whose files remain. Returns them."""

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        """Register the model of `lineage.source`, or return the version of this `lineage.entry`.

        Raises ChampionChangedError unless the latest version is still `after`.
        """

    def receive(self, name: str, source: str, files: Path) -> None:
        """Store a released model's files, where `add` finds them for a lineage with that `source`."""

    def chosen_by_hand(self, name: str) -> int | None:
        """The earlier version that a person has made the champion in the registry's own UI, if any."""

    def fetch(self, version: ModelVersion) -> Path:
        """The version's files on this machine."""


class Workspace(Protocol):
    @property
    def resources(self) -> Resources: ...

    @property
    def jobs(self) -> Jobs: ...

    @property
    def models(self) -> Models: ...

    @property
    def targets(self) -> Targets: ...

    @property
    def online(self) -> OnlineEndpoints: ...

    @property
    def batch(self) -> BatchEndpoints: ...

    @property
    def monitoring(self) -> MonitorStore: ...

    @property
    def approvals(self) -> Approvals: ...

    @property
    def diagnostics(self) -> Diagnostics: ...

    def check(self, spec: Spec) -> None:
        """The spec suits this kind of workspace, and the login works. Changes nothing."""

    def beyond_limits(self, spec: Spec, compute: Compute) -> list[str]:
        """A sentence for each of the service's documented limits that the spec goes beyond."""

    def connect(self, spec: Spec) -> Connection:
        """Check that the workspace can carry the spec out, and make it ready. Reading needs no call to this.

        The result opens this same workspace, whatever becomes of the settings that led to it.
        """

    def warm_up(self) -> None:
        """A job is likely soon. Start, without waiting, whatever lets it begin sooner and costs no money."""

    def request_for(self, file: Submission) -> JobRequest:
        """Make the workspace ready for a job file, and store what its job needs. Starts nothing."""

    def drain_queue(self, queue: str) -> int:
        """Empty a storage queue, and say how many messages it held."""

    def in_use(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """Keeps clean-up away from what a run has prepared. One that `writes` needs free space."""
