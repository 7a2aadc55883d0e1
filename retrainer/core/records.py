"""The frozen records that tasks and workspaces pass to each other.

Both workspaces store these as JSON. A new field needs a default, and no field may be renamed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from retrainer.core.spec.schema import Azure
from retrainer.core.spec.section import Scalar
from retrainer.core.spec.sweep import Distribution
from retrainer.training.metric_names import Goal
from retrainer.training.reader.settings import ColumnType, Reading

Task = Literal["classification", "regression"]
Step = Literal["prepare", "train", "sweep", "score"]
Status = Literal["queued", "running", "completed", "failed", "cancelled"]
Outcome = Literal["promoted", "kept", "inconclusive", "incomparable", "unchanged"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Connection(Record):
    """Enough for any process to open the workspace. It holds no client and no secret."""

    workspace: Literal["local", "azure"]
    home: Path
    azure: Azure = Azure()
    # Where the search for Azure's config.json starts.
    folder: Path | None = None


@dataclass(frozen=True)
class Run:
    """One run of the flow. Its id survives retries, so that they attach to its own jobs."""

    id: str
    force: bool = False


class SplitRule(Record):
    """A row is held out when the hash of its `columns` falls below `fraction`."""

    scheme: int
    columns: tuple[str, ...]
    by_key: bool
    fraction: float


class Preparation(Record):
    """How a file is read and split, with column names exactly as the file has them."""

    revision: int
    target: str
    columns: tuple[str, ...]
    drop: tuple[str, ...]
    na_values: tuple[str, ...]
    rule: SplitRule
    # The other fields of a Reading, where they are set.
    settings: dict[str, Any] = {}

    @property
    def reading(self) -> Reading:
        return Reading(columns=self.columns, na_values=self.na_values, **self.settings)


class ColumnProfile(Record):
    type: ColumnType
    missing: int
    # The file wrote its numbers or dates in some other way than plainly.
    respelled: bool = False
    # How many values the distribution comes from: 50 quantiles, or the commonest categories by their hash.
    sampled: int = 0
    quantiles: tuple[float, ...] = ()
    shares: dict[str, float] = {}


class Profile(Record):
    """Enough of a dataset to compare later data with."""

    columns: dict[str, ColumnProfile]
    # A hash of the first n rows, for up to 128 values of n.
    checkpoints: dict[int, int]


class Dataset(Record):
    """One version of the data, prepared in one way. `id` names the prepared parts."""

    id: str
    version: str
    preparation: Preparation
    task: Task
    classes: int
    # The rows of each class, in both parts together. Empty for regression.
    labels: dict[str, int]
    rows: int
    train_rows: int
    holdout_rows: int
    columns: tuple[str, ...]
    features: tuple[str, ...]
    # The identifiers and constants among the features, which bundled trainers leave out, and why.
    unused: tuple[str, ...] = ()
    unused_notes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # What each check of the data by itself found.
    findings: dict[str, str] = {}
    profile: Profile | None = None
    # What one run told its user: the notes, and the findings of all checks that warn.
    warnings: tuple[str, ...] = ()
    reused: bool = False
    # On Azure: what the data was read from, the folder of its parts, and the job that prepared them.
    source: str = ""
    uri: str = ""
    job: str = ""


class Code(Record):
    """Files by their path in the job's folder, and the hash of those paths and their contents."""

    version: str
    files: dict[str, Path]
    digests: dict[str, str]


class Packages(Record):
    """What an environment must hold."""

    python: str = ""
    conda: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    # Added so that a job can log and score. They decide no result.
    support: tuple[str, ...] = ()
    # A hash of each requirement that is a path on this machine.
    local: dict[str, str] = {}


class Environment(Record):
    version: str
    built: bool
    packages: Packages
    python: str
    resolved: dict[str, str]
    resolved_support: dict[str, str] = {}
    reused: bool = True
    # On Azure, the exact version that jobs name.
    reference: str = ""


class Compute(Record):
    """Where jobs run. `price` is for one node-hour, where the workspace says."""

    name: str
    max_jobs: int
    has_gpu: bool
    type: str = "local"
    size: str | None = None
    spot: bool = False
    price: float | None = None
    currency: str | None = None
    reused: bool = True
    notes: tuple[str, ...] = ()


class Target(Record):
    """A compute target's use at this moment. None is unknown, or does not apply."""

    name: str
    type: str
    state: str
    size: str | None = None
    nodes: int | None = None
    max_nodes: int | None = None
    running_jobs: int = 0
    queued_jobs: int = 0


class Asset(Record):
    """Something in the workspace that a job reads: a part of a dataset, a job's model, or data as it is."""

    kind: Literal["train", "holdout", "schema", "model", "file", "folder"]
    id: str
    # On Azure, the dataset's folder.
    uri: str = ""


class SweepRequest(Record):
    sampling: Literal["random", "grid"]
    seed: int
    search_space: dict[str, Distribution]
    metric: str
    goal: Goal
    max_total_trials: int
    max_concurrent_trials: int
    timeout: float | None


class JobRequest(Record):
    """All that a workspace needs to run a job. For a sweep, the command and timeout are each trial's."""

    pipeline: str
    step: Step
    # The fingerprint's parts: everything that decides the result.
    parts: dict[str, Any]
    code: str
    # A short hash of each of a script's files, so that a run can say which changed.
    code_files: dict[str, str] = {}
    command: str
    bundled: bool
    inputs: dict[str, Scalar] = {}
    # Values for the command that are not the user's inputs.
    settings: dict[str, str] = {}
    assets: dict[str, Asset]
    environment: Environment
    environment_variables: dict[str, str] = {}
    compute: Compute
    timeout: float | None = None
    queue_timeout: float | None = None
    # The attempts of one run share one timeout, so that retries stay within the budget.
    budgeted: bool = False
    # Azure ML's job fields that are passed on as written.
    fields: dict[str, Any] = {}
    sweep: SweepRequest | None = None
    tags: dict[str, str] = {}


class Failure(Record):
    """`error` and `timeout` are the job's own. The others are the machine's."""

    kind: Literal["error", "timeout", "lost", "disk_full", "quota"]
    message: str


DISK_FULL = Failure(kind="disk_full", message="the disk was full")


class Trial(Record):
    name: str
    inputs: dict[str, Scalar]
    status: Status
    score: float | None = None
    run_id: str | None = None
    has_model: bool = False
    failure: Failure | None = None


class JobState(Record):
    status: Status
    created: datetime
    started: datetime | None = None
    ended: datetime | None = None
    run_id: str | None = None
    # The last value of each logged metric; None where that is not finite.
    metrics: dict[str, float | None] = {}
    has_model: bool = False
    failure: Failure | None = None
    trials: tuple[Trial, ...] = ()

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    def cut_short(self, failure: Failure | None) -> Self:
        """This job stopped before its end: failed, or cancelled if there is no failure."""
        trials = tuple(
            trial.model_copy(update={"status": "cancelled"})
            if trial.status in ("queued", "running")
            else trial
            for trial in self.trials
        )
        status = "failed" if failure else "cancelled"
        return self.model_copy(update={"status": status, "failure": failure, "trials": trials})


class JobEntry(JobState):
    """As much of a job as a list of jobs holds."""

    name: str
    pipeline: str
    step: Step
    # Its page in Azure ML Studio.
    url: str | None = None


class Job(JobEntry):
    parts: dict[str, Any]
    code: str
    code_files: dict[str, str] = {}
    environment: Environment
    tags: dict[str, str]
    # Its outputs were removed to save space, so it cannot be reused.
    expired: bool = False


class Work(Record):
    """A request, and the job that carries it out."""

    request: JobRequest
    job: Job
    reused: bool
    # Why this run started the job.
    why: tuple[str, ...] = ()


class Lineage(Record):
    """Where a model came from. `source` is the job or trial that saved it."""

    source: str
    run_id: str | None
    jobs: tuple[str, ...]
    data: Dataset
    code: str
    environment: Environment
    inputs: dict[str, Scalar]
    metric: str
    validation: dict[str, float] = {}
    holdout: dict[str, float] = {}
    flow_run: str = ""
    tags: dict[str, str] = {}


class ModelVersion(Record):
    name: str
    version: int
    # Its files on this machine. None for a version in Azure that has not been downloaded.
    path: Path | None
    created: datetime
    # None for a version that something else registered.
    lineage: Lineage | None
    # The name that the workspace knows it by.
    uri: str = ""


def version_from(source: str, versions: Iterable[ModelVersion]) -> ModelVersion | None:
    """The version that holds this job's or trial's model, if it was ever registered."""
    return next((v for v in versions if v.lineage and v.lineage.source == source), None)


class Verdict(Record):
    outcome: Outcome
    reason: str
    metric: str
    challenger: float | None = None
    champion: float | None = None


class Judgement(Record):
    """A verdict, with all that is needed to act on it."""

    verdict: Verdict
    challenger: Lineage
    champion: ModelVersion | None
    data: Dataset
    training: Work
    sweep: Work | None
    scoring: tuple[Work, ...] = ()
