"""What a workspace must do. Attempts, waiting, judging and promotion are written once, above this.

Every method may be called by several processes at once, and again after a crash at any point. A backend
subclasses these, and needs to supply only the methods that have no body here.
"""

import json
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from retrainer.core.errors import UsageError
from retrainer.core.records import (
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
    Target,
)
from retrainer.core.records.diagnosis import Assumption, Observation
from retrainer.core.records.jobs import PipelineStep
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.workspace.endpoints import BatchEndpoints, OnlineEndpoints
from retrainer.core.workspace.listing import Listing, local_listing
from retrainer.core.workspace.store import Files, Store
from retrainer.programs.common.files import SCHEMA_FILE, SUMMARY_FILE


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

    def part(self, dataset: Dataset, name: str, length: int | None = None) -> bytes:
        """One of the files in `programs.common.files`, or up to that much of its start."""

    def labels(self, spec: Spec, path: Path | str) -> Files | None:
        """Where a job can read the labels for monitoring. None while there are none."""

    def receive(self, spec: Spec, lineage: Lineage, model: Path, parts: Path) -> Lineage:
        """Stores a released model's files, where `Models.add` finds them, and the parts that come with it.

        Returns the lineage with its data as that is known here, and with an environment in which it loads.
        """

    def ensure_code(self, code: Code) -> None:
        """Raises TransientError if the files no longer match `code.version`."""

    def ensure_environment(self, spec: Spec) -> Environment: ...

    def preview_environment(self, spec: Spec) -> Environment | None:
        """None if only a build could tell what it would hold."""

    def reader_environment(self, spec: Spec) -> Environment:
        """Ours, since the spec's environment need not hold what reading a table takes."""

    def ensure_compute(self, spec: Spec) -> Compute:
        """Never changes a target that exists: its notes say where the spec asks for something else."""

    def preview_compute(self, spec: Spec) -> Compute: ...

    def targets(self) -> Sequence[Target]: ...

    def start(self, name: str) -> None:
        """Start a compute instance, and wait for that. Harmless on one that runs."""
        raise UsageError("This workspace has no machine to start or stop.", "Use --workspace azure.")

    def stop(self, name: str) -> None:
        Resources.start(self, name)

    def listing(self, spec: Spec) -> Listing:
        """The data's files as they are now. Empty while there are none."""
        return local_listing(spec)

    def restore_environment(self, environment: Environment) -> Environment:
        """An environment with the versions that an earlier job ran on."""
        return environment

    def schema(self, dataset: Dataset) -> str:
        """The JSON that tells a model's job how to read rows."""
        return self.part(dataset, SCHEMA_FILE).decode()


class Jobs(Protocol):
    """A job outlives the process that created it. Once it has finished, only its tags change."""

    def create(self, name: str, request: JobRequest) -> bool:
        """Start a job, unless the name is taken. Returns False if it is seen to be."""

    def get(self, name: str) -> Job | None: ...

    def list(self, pipeline: str | None = None, *, timed: bool = False) -> Sequence[JobEntry]:
        """Oldest first. Unless `timed`, an entry may lack its start and its end."""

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

    def planned_steps(self, request: JobRequest) -> Sequence[PipelineStep]:
        """What a new job of this pipeline would reuse. Empty where the service decides that."""
        return []

    def pause(self, waited: float) -> float:
        """The seconds to the next look at a job that has been awaited for this long.

        That is about 170 looks in its first hour, since a service throttles reads.
        """
        return min(30, max(0.25, waited / 10))

    def latest(self, pipeline: str, step: str, *, other_than: str) -> Job | None:
        """The newest job of that kind that was not cancelled, nor named with the prefix `other_than`."""
        same = (job for job in self.list(pipeline) if job.step == step and job.status != "cancelled")
        names = [job.name for job in same if not job.name.startswith(other_than)]
        return self.get(names[-1]) if names else None


class Models(Protocol):
    """Only winners are registered, so the latest version is the champion."""

    def versions(self, name: str) -> list[ModelVersion]:
        """Oldest first. Raises RetrainerError if the registry has lost versions that it can restore."""

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        """Register the model of `lineage.source`, or return the version of this `lineage.entry`.

        Raises ChampionChangedError unless the latest version is still `after`.
        """

    def fetch(self, version: ModelVersion) -> Path:
        """The version's files on this machine."""

    def restore(self, name: str) -> list[ModelVersion]:
        """Register again the versions that the registry has lost but whose files remain. Returns them."""
        return []

    def chosen_by_hand(self, name: str) -> int | None:
        """The earlier version that a person has made the champion in the registry's own UI, if any."""
        return None


class Diagnostics(Protocol):
    """What `retrainer doctor` asks of a backend."""

    def checks(self, spec: Spec) -> Mapping[str, Callable[[], Observation | str]]:
        """By their names in `doctor/checks.py`. Each changes nothing, and raises for what stops a run."""

    def clean_up(self, name: str) -> str:
        """Stops and removes what the spec of that name has made, outside the state folder."""

    def smoke_compute(self, spec: Spec) -> dict[str, Any] | str:
        """The `compute` of a smoke test: the spec's own, unless that is costly or would be left behind."""
        return "serverless"

    def assumptions(self, smoke: Spec) -> list[Assumption]:
        """What the jobs of a smoke test show, however far it came."""
        return []


class Workspace(ABC):
    """All that the code above a backend sees of it."""

    resources: Resources
    jobs: Jobs
    models: Models
    store: Store
    online: OnlineEndpoints
    batch: BatchEndpoints
    diagnostics: Diagnostics

    @abstractmethod
    def connect(self, spec: Spec) -> Connection:
        """Check that the workspace can carry the spec out, and make it ready. Reading needs no call to this.

        The result opens this same workspace, whatever becomes of the settings that led to it.
        """

    @abstractmethod
    def request_for(self, file: Submission) -> JobRequest:
        """Make the workspace ready for a job file, and store what its job needs. Starts nothing."""

    @abstractmethod
    def in_use(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """Keeps clean-up away from what a run has prepared. One that `writes` needs free space."""

    def planned_steps(self, file: Submission, *, force: bool) -> list[PipelineStep]:
        """What a submission of this pipeline would reuse. Empty where the service decides that."""
        return []

    def check(self, spec: Spec) -> None:
        """Refuses what loading the spec could not tell that this workspace cannot do. Changes nothing."""
        return

    def warm_up(self) -> None:
        """A job is likely soon. Start, without waiting, whatever lets it begin sooner and costs no money."""
        return

    def drain_queue(self, queue: str) -> int:
        """Empty a storage queue, and say how many messages it held."""
        return 0


@contextmanager
def outputs_of_job(jobs: Jobs, name: str) -> Iterator[Path]:
    """A copy of what a completed job wrote, if that is not a model."""
    with tempfile.TemporaryDirectory() as scratch:
        jobs.download(name, "predictions", Path(scratch))
        yield Path(scratch)


def summary_of_job(jobs: Jobs, name: str) -> dict[str, Any]:
    with outputs_of_job(jobs, name) as folder:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
