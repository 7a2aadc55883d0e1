"""A job's request, and what has become of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from retrainer.core.base.events import Event
from retrainer.core.base.hashing import digest
from retrainer.core.records.base import Migration, Record, VersionedRecord
from retrainer.core.records.data import Dataset
from retrainer.core.records.resources import Asset, Compute, Environment
from retrainer.core.spec.sections.base import Scalar
from retrainer.core.spec.sections.sweep import Distribution, Policy
from retrainer.programs.common.files import TRAIN_FILE
from retrainer.programs.metrics.table import USAGE, Goal
from retrainer.programs.training.catalog.candidates import CANDIDATE, pack_inputs, unpack_inputs

Status = Literal["queued", "running", "completed", "failed", "cancelled"]


FALLBACK_TAG = "retrainer.fallback"
# On the job of a pipeline's step: that step's name.
STEP_TAG = "retrainer.pipeline_step"
# The kind of job that a job file is.
JOB_FILE = "job"
# The kind of job that a step of a spec's pipeline is, on the local workspace.
PIPELINE_STEP = "step"
# On Azure, the step that is added to a spec's pipeline. It copies the model to where retrainer finds it.
COLLECTING_STEP = "retrainer_collect_model"


class SweepRequest(Record):
    """What a sweep searches, how it ranks its trials, and its limits."""

    sampling: Literal["random", "sobol", "grid", "bayesian"]
    seed: int
    search_space: dict[str, Distribution]
    metric: str
    goal: Goal
    max_total_trials: int
    max_concurrent_trials: int
    timeout: float | None
    policy: Policy | None = None
    # A job file's trials compete whether or not they save one.
    needs_model: bool = True
    # The search space is one choice among whole sets of inputs. See `training.catalog.candidates`.
    packed: bool = False

    @property
    def parts(self) -> dict[str, Any]:
        """What of it goes into a fingerprint."""
        idle = {"max_concurrent_trials", "timeout", "needs_model", "packed"}
        return self.model_dump(mode="json", exclude_none=True, exclude=idle)

    def inputs_of(self, drawn: Mapping[str, Scalar]) -> dict[str, Scalar]:
        return unpack_inputs(str(drawn.get(CANDIDATE, ""))) if self.packed else dict(drawn)

    def drawn_for(self, inputs: Mapping[str, Scalar]) -> dict[str, Scalar]:
        return {CANDIDATE: pack_inputs(inputs)} if self.packed else dict(inputs)


class StepRequest(Record):
    """One step of a pipeline.

    Attributes:
        request: Its request, without the inputs in `links` and `data`.
        links: For each input that an earlier step fills, that step and its output.
        deterministic: An earlier job may stand in for it.
        data: For each input that gets the training part, whether it takes a folder.
        written: For a step that only Azure understands, what is sent in place of a command.
    """

    request: "JobRequest"
    links: dict[str, tuple[str, str]]
    deterministic: bool
    data: dict[str, bool] = Field(default_factory=dict)
    written: dict[str, Any] | None = None

    def data_assets(self, pipeline: "JobRequest") -> dict[str, Asset]:
        """A refit's rows have the same name as the training part."""
        return {
            name: (asset := pipeline.assets["data"]).model_copy(
                update={
                    "called": {"train": TRAIN_FILE, "refit": TRAIN_FILE}.get(asset.kind, ""),
                    "in_folder": is_folder and asset.kind != "folder",
                }
            )
            for name, is_folder in self.data.items()
        }


class PipelineRequest(Record):
    """The steps of a pipeline, in an order in which they can run, and where its outputs come from.

    A spec's pipeline also has the output that holds its `model`, and may have steps that `prepare` rows for
    that, which end in the output `prepared`.
    """

    steps: dict[str, StepRequest]
    outputs: dict[str, tuple[str, str]]
    force_rerun: bool
    continue_on_step_failure: bool
    model: tuple[str, str] | None = None
    prepare: tuple[str, ...] = ()
    prepared: tuple[str, str] | None = None
    # Its columns that are text, as the trial of those steps found.
    text: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, str]:
        """What of it goes into a fingerprint."""
        return {
            f"steps.{name}": digest([each.request.parts, each.links, *filter(None, [each.data])])
            for name, each in self.steps.items()
        }

    @property
    def is_volatile(self) -> bool:
        return self.force_rerun or not all(each.deterministic for each in self.steps.values())

    def merged(self, metrics: Mapping[str, Mapping[str, float | None]]) -> dict[str, float | None]:
        """From the metrics of each step. Of two with one name, the later step's stands."""
        return {key: value for name in self.steps for key, value in metrics.get(name, {}).items()}


def _name_trainer(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 may have the trainer only in the fingerprint, as name/revision."""
    return {"trainer": str(dict(stored["parts"]).get("trainer", "")).partition("/")[0]} | stored


class JobRequest(VersionedRecord):
    """All that a workspace needs to run a job. For a sweep, the command and timeout are each trial's."""

    MIGRATIONS: ClassVar[Mapping[int, Migration]] = {1: _name_trainer}

    format: int = 2
    # The spec's name.
    pipeline: str
    # The kind of job, by its name in `jobs/table.py`.
    step: str
    # The fingerprint's parts: everything that decides the result.
    parts: dict[str, Any]
    code: str
    # A short hash of each of a script's files, so that a run can say which changed.
    code_files: dict[str, str] = Field(default_factory=dict)
    command: str
    bundled: bool
    # The bundled trainer that a training job or a sweep runs. Empty for any other job.
    trainer: str = ""
    inputs: dict[str, Scalar] = Field(default_factory=dict)
    # Values for the command that are not the user's inputs.
    settings: dict[str, str] = Field(default_factory=dict)
    assets: dict[str, Asset]
    environment: Environment
    environment_variables: dict[str, str] = Field(default_factory=dict)
    compute: Compute
    timeout: float | None = None
    queue_timeout: float | None = None
    # The attempts of one run share one timeout, so that retries stay within the budget.
    budgeted: bool = False
    # Azure ML's job fields that are passed on as written.
    fields: dict[str, Any] = Field(default_factory=dict)
    sweep: SweepRequest | None = None
    # What a training job's model would be registered with.
    data: Dataset | None = None
    # The first of the attempts that share one folder of checkpoints. Set when the job is submitted.
    checkpoints: str = ""
    # For a sweep: the interrupted attempts whose finished trials it may take over. Set then too.
    follows: tuple[str, ...] = ()
    # For a job file: the type of each named output, and whether it reads something that `parts` cannot pin.
    outputs: dict[str, str] = Field(default_factory=dict)
    volatile: bool = False
    # For a pipeline, which has no command of its own. On Azure a job file has its `document` instead.
    graph: PipelineRequest | None = None
    # For a job file on Azure: what is sent, and where its paths start. Azure keeps its own copy.
    document: dict[str, Any] | None = Field(None, exclude=True)
    origin: Path | None = Field(None, exclude=True)
    tags: dict[str, str] = Field(default_factory=dict)

    @property
    def is_job_file(self) -> bool:
        """It runs as its file says, with that file's outputs: by itself, or as a step of a pipeline."""
        return self.step in (JOB_FILE, PIPELINE_STEP)

    @property
    def step_requests(self) -> list["JobRequest"]:
        return [each.request for each in self.graph.steps.values()] if self.graph else []

    @property
    def model_step(self) -> "JobRequest":
        """The request whose command saves the model."""
        return self.graph.steps[self.graph.model[0]].request if self.graph and self.graph.model else self

    def with_each_step(self, change: Callable[["JobRequest"], "JobRequest"]) -> Self:
        if self.graph is None:
            return self
        steps = {
            name: each.model_copy(update={"request": change(each.request)})
            for name, each in self.graph.steps.items()
        }
        return self.model_copy(update={"graph": self.graph.model_copy(update={"steps": steps})})

    def rerunning_steps(self) -> Self:
        graph = self.graph and self.graph.model_copy(update={"force_rerun": True})
        return self.model_copy(update={"graph": graph})


class Failure(Record):
    """Why a job or a trial failed. `error` and `timeout` are its own fault, unlike the other kinds."""

    kind: Literal["error", "timeout", "lost", "disk_full", "quota", "access"]
    message: str
    # It was killed, which is what a lack of memory looks like.
    out_of_memory: bool = False


DISK_FULL = Failure(kind="disk_full", message="the disk was full")


class Trial(Record):
    """One run of the training command in a sweep.

    Attributes:
        name: The sweep's name, an underscore, and the trial's number.
        inputs: The values that were drawn for it.
        status: `queued`, `running`, `completed`, `failed` or `cancelled`.
        score: Its last value of the sweep's metric, if that is finite.
        run_id: Its MLflow run.
        has_model: It saved a model.
        failure: Why it failed, if it did.
        seconds: How long it ran.
        usage: What it logged of its use of the machine.
        stopped_at: The interval at which the sweep's policy stopped it, where that is known.
        logged: If it completed without logging the sweep's metric, the names that it did log.
        outdone: It saved no model, because it was not the best trial or the sweep was cut short.
    """

    name: str
    inputs: dict[str, Scalar]
    status: Status
    score: float | None = None
    run_id: str | None = None
    has_model: bool = False
    failure: Failure | None = None
    seconds: float | None = None
    usage: dict[str, float] = Field(default_factory=dict)
    stopped_at: int | None = None
    logged: tuple[str, ...] = ()
    outdone: bool = False

    @property
    def preempted(self) -> bool:
        """It lost its node, which says nothing of its command or its inputs."""
        return self.failure is not None and self.failure.kind == "lost"


class PipelineStep(Record):
    """One step of a pipeline.

    Attributes:
        name: Its key in the file. One inside a nested pipeline is called outer.inner.
        status: `not_started`, `queued`, `running`, `completed`, `failed` or `cancelled`.
        reused: An earlier submission started its job.
        job: That job's name, once there is one.
        why: Why it is not reused, if it is not.
    """

    name: str
    status: Status | Literal["not_started"] = "not_started"
    reused: bool = False
    job: str | None = None
    why: str = ""


class JobState(Record):
    """How far a job has come.

    Attributes:
        status: `queued`, `running`, `completed`, `failed` or `cancelled`.
        created: When it was submitted.
        started: When it began to run.
        ended: When it finished.
        run_id: Its MLflow run.
        metrics: The last value of each logged metric. None where that is not finite.
        has_model: It saved a model.
        failure: Why it failed, if it did.
        trials: For a sweep, its trials so far.
        steps: For a pipeline, its steps.
    """

    status: Status
    created: datetime
    started: datetime | None = None
    ended: datetime | None = None
    run_id: str | None = None
    metrics: dict[str, float | None] = Field(default_factory=dict)
    has_model: bool = False
    failure: Failure | None = None
    trials: tuple[Trial, ...] = ()
    steps: tuple[PipelineStep, ...] = ()

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def seconds(self) -> float | None:
        return (self.ended - self.started).total_seconds() if self.started and self.ended else None

    @property
    def usage(self) -> dict[str, float]:
        """What it logged of its use of the machine."""
        return {name: value for name in USAGE if (value := self.metrics.get(name)) is not None}

    @property
    def was_prevented(self) -> bool:
        """It was cancelled, or had no quota or no access, which says nothing of the model or the data."""
        return self.status == "cancelled" or (
            self.failure is not None and self.failure.kind in ("quota", "access")
        )

    def logged_instead_of(self, metric: str) -> tuple[str, ...]:
        return () if metric in self.metrics or self.status != "completed" else tuple(self.metrics)[:50]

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
    """As much of a job as a list of jobs holds: its state, and these.

    Attributes:
        name: The spec's name, the step, the fingerprint and the attempt.
        pipeline: The name of the spec that it belongs to.
        step: `prepare`, `check`, `features`, `train`, `sweep`, `ensemble`, `score`, `refit`,
            `batch`, `monitor`, `job`, or `step` for a step of a spec's local pipeline.
        url: Its page in Azure ML Studio.
    """

    name: str
    pipeline: str
    step: str
    url: str | None = None


class Job(JobEntry):
    """A job in the workspace: all that a JobEntry holds, and these.

    Attributes:
        parts: What its fingerprint was made from.
        code: The version of its code.
        code_files: A short hash of each of a script's files.
        environment: What it runs in.
        tags: The spec's tags and retrainer's own.
        expired: Its outputs were removed to save space, so it cannot be reused.
        needs_more_time: It is a sweep that ran out of time, and the run that looks at it allows more.
    """

    parts: dict[str, Any]
    code: str
    code_files: dict[str, str] = Field(default_factory=dict)
    environment: Environment
    tags: dict[str, str]
    expired: bool = False
    needs_more_time: bool = False


class Work(Record):
    """A request, and the job that carries it out. It is the result of `submit_training` and `run_sweep`.

    Attributes:
        request: What was asked for.
        job: The job, with its `name`, `status`, `metrics`, `run_id` and `trials`.
        reused: Another run started the job.
        why: Why this run started the job, if it did.
        compared_with: The earlier job that `why` speaks of changes from, if it does.
        ensemble: For `sweep: auto`, the job that weighted its trials.
    """

    request: JobRequest
    job: Job
    reused: bool
    why: tuple[str, ...] = ()
    compared_with: str = ""
    ensemble: "Work | None" = None

    @property
    def compute(self) -> Compute:
        """Where the job ran."""
        asked = self.request.compute
        return asked.fallback if asked.fallback and FALLBACK_TAG in self.job.tags else asked


def gain(score: float, over: float, goal: Goal) -> float:
    return score - over if goal == "maximize" else over - score


def best_trial(trials: Iterable[Trial], goal: Goal, *, needs_model: bool = True) -> Trial | None:
    """The earliest of the best. A trial that crashed, saved no model or has no finite score never wins."""
    able = [t for t in trials if t.status == "completed" and t.score is not None]
    able = [trial for trial in able if trial.has_model or not needs_model]
    return max(able, key=lambda trial: gain(trial.score or 0, 0, goal), default=None)


def winner(trials: Iterable[Trial], sweep: SweepRequest) -> Trial | None:
    return best_trial(trials, sweep.goal, needs_model=sweep.needs_model)


@dataclass(frozen=True)
class JobChanged(Event):
    job: Job


class JobStarted(JobChanged):
    """The first sight of a job that the run will wait for."""
