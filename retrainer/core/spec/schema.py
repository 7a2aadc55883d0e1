"""The spec's sections and keys."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from retrainer.core.base.credentials import is_credential
from retrainer.core.spec.backends import BACKENDS, DEFAULT_BACKEND, BackendName
from retrainer.core.spec.commands import CHECKPOINTS, placeholders
from retrainer.core.spec.references import environment_reference
from retrainer.core.spec.sections.base import LocalPath, Section, Text, nearest, problem
from retrainer.core.spec.sections.compute import ComputeChoice, ComputeSection
from retrainer.core.spec.sections.data import Data, Split, local_paths
from retrainer.core.spec.sections.deploy import Deploy
from retrainer.core.spec.sections.forecasting import Forecasting
from retrainer.core.spec.sections.monitor import Monitor
from retrainer.core.spec.sections.notify import Notify
from retrainer.core.spec.sections.promote import Promote as Promote
from retrainer.core.spec.sections.sweep import Objective, Sweep
from retrainer.core.spec.sections.train import JobResources as JobResources
from retrainer.core.spec.sections.train import QueueSettings as QueueSettings
from retrainer.core.spec.sections.train import Train as Train
from retrainer.core.spec.sections.train import TrainLimits as TrainLimits
from retrainer.core.spec.sections.triggers import Triggers
from retrainer.programs.metrics.table import BY_TASK, GOALS
from retrainer.programs.portable.cells.canonical import name_key
from retrainer.programs.training.catalog.trainers import FORECASTERS, not_taken

if TYPE_CHECKING:
    from retrainer.core.spec.training_pipeline import TrainingPipeline

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
NAME_RULE = "use up to 100 letters, digits, - and _, starting with a letter or a digit."

# The metrics of the gate that a bundled trainer's sweep also ranks by, unless it names another.
_RANKS_TRIALS = ("cost", "average_precision", "brier", "mae")


class Azure(Section):
    unsupported: ClassVar = {
        "client_secret": "A spec holds no secret. Set AZURE_CLIENT_SECRET, or name a block in azure.block."
    }

    subscription_id: str | None = None
    resource_group: str | None = None
    workspace_name: str | None = None
    credential: Literal["default", "managed_identity", "service_principal"] | None = None
    tenant_id: str | None = None
    client_id: str | None = None
    block: str | None = None
    # For retrainer's own jobs, in a workspace that cannot build their image.
    environment: str | None = None

    @field_validator("environment")
    @classmethod
    def _names_one(cls, given: str) -> str:
        if not environment_reference(given):
            raise problem("write azureml:NAME:VERSION or azureml:NAME@latest.")
        return given


class Build(Section):
    path: LocalPath
    dockerfile_path: str = "Dockerfile"


class EnvironmentSection(Section):
    # What `environment: azureml:...` names.
    reference: str | None = None
    conda_file: LocalPath | dict[str, Any] | None = None
    pip_requirements: LocalPath | tuple[str, ...] | None = None
    image: str | None = None
    build: Build | None = None
    name: str | None = None
    version: str | None = None
    description: str | None = None
    tags: dict[str, Text] = Field(default_factory=dict)

    @property
    def declares_packages(self) -> bool:
        return self.conda_file is not None or self.pip_requirements is not None

    @property
    def is_default(self) -> bool:
        return not (self.declares_packages or self.reference or self.image or self.build)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.reference and not environment_reference(self.reference):
            raise problem(
                "write azureml:NAME:VERSION, azureml:NAME@latest, "
                "azureml://registries/azureml/environments/NAME/labels/latest, or the fields inline."
            )
        if sum(map(bool, (self.reference, self.build, self.image or self.declares_packages))) > 1:
            raise problem("give one of: a name, build, or an image and its packages.")
        return self


class Budget(Section):
    max_node_hours: float | None = Field(None, gt=0)


class Spec(Section):
    """One model's retraining, as its YAML file describes it. Make one with `load_spec`.

    Each key in docs/spec.md is an attribute, as in `spec.train.inputs`.
    """

    switches = ("monitor",)

    name: str
    workspace: BackendName = DEFAULT_BACKEND
    azure: Azure = Azure()
    data: Data
    forecasting: Forecasting | None = None
    split: Split = Split()
    environment: EnvironmentSection = EnvironmentSection()
    compute: ComputeChoice = ComputeSection(type="serverless")
    train: Train = Field(Train(), validate_default=True)
    sweep: Sweep | None = None
    promote: Promote = Promote()
    triggers: Triggers = Triggers()
    notify: Notify = Notify()
    budget: Budget = Budget()
    deploy: Deploy = Deploy()
    monitor: Monitor | None = None
    tags: dict[str, Text] = Field(default_factory=dict)

    _file: Path = Path("retrainer.yaml")
    _unsearched: tuple[str, ...] = ()
    _undistributed: bool = False
    _earlier_data: tuple[Path, ...] = ()
    _as_loaded: str = ""
    _pipeline: "TrainingPipeline | None" = None

    @property
    def file(self) -> Path:
        """The file that the spec was loaded from."""
        return self._file

    @property
    def as_loaded(self) -> str:
        """As JSON, with its overrides and the files that it includes. Empty if it came from no file."""
        return self._as_loaded

    @property
    def pipeline(self) -> "TrainingPipeline | None":
        """The steps of `train.file`, if that is a pipeline."""
        return self._pipeline

    @property
    def unsearched(self) -> tuple[str, ...]:
        """What `fitted_to_its_trainer` took out of the search space."""
        return self._unsearched

    @property
    def undistributed(self) -> bool:
        """Whether `fitted_to_its_trainer` took nodes or processes out."""
        return self._undistributed

    def fitted_to_its_trainer(self) -> Self:
        """Lets a spec switch trainers without paying for the nodes and trials that only the last one used."""
        trainer, train, sweep = self.train.bundled_trainer, self.train.as_its_trainer_runs(), self.sweep
        idle = not_taken(trainer, sweep.search_space) if sweep and trainer else []
        if sweep and idle:
            space = {name: each for name, each in sweep.search_space.items() if name not in idle}
            sweep = sweep.model_copy(update={"search_space": space}) if space else None
        if sweep and trainer:
            sweep = sweep.model_copy(update={"objective": self._objective_of(sweep)})
        spec = self.model_copy(update={"train": train, "sweep": sweep})
        spec._unsearched, spec._undistributed = tuple(idle), train.model_dump() != self.train.model_dump()
        return spec

    def _objective_of(self, sweep: Sweep) -> Objective:
        named, promote = sweep.objective.primary_metric, self.promote
        if promote.function and named == promote.metric:
            return Objective(primary_metric=promote.metric_name, goal=sweep.objective.goal or promote.goal)
        if named is None and promote.metric_name in _RANKS_TRIALS:
            return sweep.objective.model_copy(update={"primary_metric": promote.metric_name})
        return sweep.objective

    @property
    def regression_metric(self) -> str | None:
        """The metric of the gate, or else of a bundled trainer's sweep, if it is one for regression."""
        ranking = self.sweep.objective.primary_metric if self.sweep and self.train.bundled else None
        return metric if (metric := self.promote.metric_name or ranking) in BY_TASK["regression"] else None

    @property
    def speaks_of_classes(self) -> bool:
        """Whether it has a key or a metric that only a classifier can have."""
        ranking = self.sweep.objective.primary_metric if self.sweep and self.train.bundled else None
        named = self.data.positive is not None or self.promote.threshold is not None
        return named or (self.promote.metric_name or ranking) in BY_TASK["classification"]

    @property
    def time_column(self) -> str | None:
        """The column that says when a row is from, if the spec names one."""
        return self.forecasting.time_column_name if self.forecasting else self.split.time

    @property
    def metric_file(self) -> Path | None:
        """The file that holds the spec's own metric, if it has one."""
        return self.file.parent / self.promote.function[0] if self.promote.function else None

    @property
    def checks_new_rows(self) -> bool:
        """Whether a run with new data starts a check job."""
        checks = self.data.checks
        ignored = checks.new_labels == checks.new_inputs == "ignore" and checks.leaks != "auto"
        return self.data.target is not None and not ignored

    @property
    def ensembles(self) -> bool:
        """Whether a job weights the sweep's trials when it has ended."""
        is_auto = self.sweep is not None and self.sweep.is_auto and self.sweep.trials > 1
        # Several pretrained networks would take several times as long for each row.
        return is_auto and not self.train.model_name

    @property
    def refits(self) -> bool:
        """Whether a winner is fitted again on the holdout too, if the rows are split by time."""
        timed = self.data.target is not None and (self.time_column is not None or self.split.detects_time)
        return timed and self.promote.refit and self.promote.when != "never"

    @property
    def data_paths(self) -> list[Path]:
        """The data and the holdout file on this machine, which no job may be given."""
        return [*self.data.local_paths, *local_paths(self.split.path), *self._earlier_data]

    def with_data(self, data: Data) -> Self:
        """The spec on other data. Its own stays out of a job's code all the same."""
        spec = self.model_copy(update={"data": data})
        spec._earlier_data = tuple(self.data_paths)
        return spec

    @property
    def not_code(self) -> list[Path]:
        """The data holds the holdout, and a change in the rest must not cause a retrain."""
        others = (path for each in (self.deploy.batch, self.monitor) if each for path in each.local_paths)
        return [*self.data_paths, self.file, *others]

    @field_validator("name")
    @classmethod
    def _fits_in_job_names(cls, name: str) -> str:
        if not NAME_PATTERN.fullmatch(name):
            raise problem(NAME_RULE)
        return name

    @field_validator("tags")
    @classmethod
    def _mlflow_can_store(cls, tags: dict[str, str]) -> dict[str, str]:
        for key, value in tags.items():
            if not re.fullmatch(r"\w[\w. -]{0,199}", key) or key.startswith(("mlflow.", "retrainer.")):
                raise problem(
                    "use letters, digits, spaces and _.- without an mlflow. or retrainer. prefix.", key
                )
            if len(value) > 5000:
                raise problem("a tag holds at most 5000 characters.", key)
        return tags

    @field_validator("environment", mode="before")
    @classmethod
    def _environment_by_name(cls, given: Any) -> Any:
        return {"reference": given} if isinstance(given, str) else given

    @field_validator("train")
    @classmethod
    def _trains_a_forecast(cls, train: Train, info: ValidationInfo) -> Train:
        return train.for_series() if info.data.get("forecasting") else train

    @field_validator("train", "sweep", mode="before")
    @classmethod
    def _no_other_text(cls, given: Any, info: ValidationInfo) -> Any:
        if given == "auto" and info.field_name == "sweep":
            return {"search_space": "auto"}
        if isinstance(given, str):
            auto = "auto, " if info.field_name == "sweep" else ""
            raise problem(f"write {auto}the fields inline, or in the spec itself file:job.yml.")
        return given

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        recorded: dict[str, Mapping[str, object]] = {
            "tags": self.tags,
            "train": {"command": self.train.command},
            "train.inputs": self.train.inputs,
            "train.environment_variables": self.train.environment_variables,
            "deploy.online.environment_variables": self.deploy.online.environment_variables
            if self.deploy.online
            else {},
        }
        for section, values in recorded.items():
            for name in (name for name, value in values.items() if is_credential(name, value)):
                remedy = (
                    "A local job inherits your environment variables. On Azure, read it from a Key Vault."
                )
                raise problem(
                    f"a spec is recorded, so it holds no secret. {remedy}", *section.split("."), name
                )
        return self

    @model_validator(mode="after")
    def _predictions_are_not_data(self) -> Self:
        if (batch := self.deploy.batch) and batch.output:
            if batch.input is None and not self.forecasting:
                raise problem("scoring unattended needs both input and output.", "deploy", "batch", "input")
            for key, path in {"deploy.batch.input": batch.input, "data.path": self.data.path}.items():
                if isinstance(path, Path) and batch.output.is_relative_to(path):
                    message = f"this is inside {key}, so predictions would be read as data."
                    raise problem(message, "deploy", "batch", "output")
        return self

    @model_validator(mode="after")
    def _fits_the_data(self) -> Self:
        metric, objective = self.promote.metric, self.sweep.objective.primary_metric if self.sweep else None
        if self.data.target is not None:
            if metric is not None and metric not in GOALS and not self.promote.function:
                hint = (
                    "Write your own as metrics.py:profit."
                    if re.search("[.:]", metric)
                    else nearest(metric, GOALS)
                )
                raise problem(f"unknown metric. {hint}", "promote", "metric")
            if "cost" in (metric, objective if self.train.bundled else None) and not self.promote.costs:
                raise problem("the metric cost needs false_negative and false_positive.", "promote", "costs")
            if self.promote.threshold and not self.train.bundled:
                message = (
                    "a script's model holds its own threshold. Use scikit-learn's FixedThresholdClassifier."
                )
                raise problem(message, "promote", "threshold")
            if self.data.features and not self.train.bundled:
                raise problem(
                    "this is for the bundled trainers. A script's model holds its own features.",
                    "data",
                    "features",
                )
            if self.split.path and isinstance(self.split.path, Path) != self.data.is_local:
                raise problem("keep it where data.path is: on this machine, or in Azure.", "split", "path")
            return self
        if self.train.bundled:
            raise problem(
                "this key is required, unless train.command is a script of your own.", "data", "target"
            )
        if self.deploy.kinds:
            raise problem("an endpoint takes rows of a table, so this needs data.target.", "deploy")
        if self.monitor:
            raise problem("predictions are joined to their labels, so this needs data.target.", "monitor")
        if self.promote.function or self.promote.costs or self.promote.threshold:
            raise problem("this judges predictions of a holdout, so it needs data.target.", "promote")
        if self.split.model_fields_set or self.promote.slices:
            raise problem(
                "data with no target is neither split nor sliced. Name the target.", "data", "target"
            )
        if self.sweep and (objective is None or metric not in (None, objective)):
            message = "data with no target is judged by this metric. promote.metric may only repeat it."
            raise problem(message, "sweep", "objective", "primary_metric")
        return self

    @model_validator(mode="after")
    def _fits_a_forecast(self) -> Self:
        if self.forecasting is None:
            return self
        split, time = self.split, self.forecasting.time_column_name
        clashes = {
            "data.task": self.data.task == "classification",
            "data.features": self.data.features,
            "data.weight": self.data.weight,
            "split.key": split.key,
            "split.path": split.path,
            "split.time": split.time and name_key(split.time) != name_key(time),
            "train.command": self.train.command,
            "train.file": self.train.file,
            "train.trainer": self.train.trainer not in (None, *FORECASTERS),
            "sweep": self.sweep,
            "promote.refit": not self.promote.refit,
            "promote.metric": self.promote.function,
            "deploy.batch.keep": self.deploy.batch and self.deploy.batch.keep,
        }
        for key in (key for key, clash in clashes.items() if clash):
            hint = f" Its trainers are {' and '.join(FORECASTERS)}." if key.startswith("train") else ""
            raise problem(f"a forecast does not take this.{hint}", *key.split("."))
        return self

    @model_validator(mode="after")
    def _history_has_a_time(self) -> Self:
        if self.data.history and not self.time_column:
            raise problem(
                "this needs split.time, the column that says when a row is from.", "data", "history"
            )
        return self

    @model_validator(mode="after")
    def _fits_the_workspace(self) -> Self:
        for remedy, *keys in BACKENDS[self.workspace].unsupported_keys(self):
            raise problem(remedy, *keys)
        return self

    @model_validator(mode="after")
    def _fits_a_pipeline(self) -> Self:
        if self.train.file and self.sweep:
            raise problem("a pipeline has its own. Make its training step a sweep step.", "sweep")
        if self.train.prepare and self.data.target is None:
            raise problem(
                "these steps prepare rows of a table, so this needs data.target.", "train", "prepare"
            )
        if self.train.prepare and self.deploy.online:
            message = (
                "the steps in train.prepare would start for every request, which takes seconds. "
                "Move the preparation into the model, or use deploy.batch."
            )
            raise problem(message, "deploy", "online")
        return self

    @model_validator(mode="after")
    def _command_fits_the_inputs(self) -> Self:
        if self.train.command is None:
            return self
        if self.sweep and self.sweep.is_auto:
            raise problem("auto is for the bundled trainers. Give your script's search_space.", "sweep")
        if "$[[" in self.train.command:
            raise problem("optional parts in $[[ ]] are not supported.", "train", "command")
        space = self.sweep.search_space if self.sweep else {}
        used = placeholders(self.train.command)
        known = [
            "inputs.data",
            "inputs.images",
            "outputs.model",
            CHECKPOINTS,
            *(f"inputs.{name}" for name in self.train.inputs),
        ]
        known += [f"search_space.{name}" for name in space if name in self.train.inputs]
        for reference in used:
            if reference in known:
                continue
            name = reference.partition(".")[2]
            remedy = (
                f"The training job runs before the sweep, so give it a value in train.inputs.{name}."
                if name in space
                else nearest(reference, known)
            )
            raise problem(f"nothing fills ${{{{{reference}}}}}. {remedy}", "train", "command")
        if "data" in space:
            raise problem(
                "this input is the training part of data.path. Remove it.", "sweep", "search_space", "data"
            )
        return self
