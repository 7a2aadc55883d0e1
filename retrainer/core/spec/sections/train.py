"""The `train` section. Where Azure ML has a field for something, that is the field."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from retrainer.core.spec.commands import placeholders
from retrainer.core.spec.sections.base import (
    Count,
    InputName,
    InputValue,
    LocalPath,
    Seconds,
    Section,
    Text,
    Texts,
    nearest,
    problem,
)
from retrainer.core.spec.sections.compute import ComputeChoice
from retrainer.programs.training.catalog.candidates import pack_inputs
from retrainer.programs.training.catalog.hyperparameters import CONSTRAINTS
from retrainer.programs.training.catalog.pretrained import DEFAULT_FORECAST_MODEL
from retrainer.programs.training.catalog.trainers import (
    DEFAULT_TRAINER,
    FORECASTERS,
    PRETRAINED,
    TRAINERS,
    Trainer,
    TrainerName,
)

PROCESSES = "process_count_per_instance"


class JobResources(Section):
    instance_count: Count = 1
    instance_type: str | None = None
    shm_size: str | None = None
    docker_args: str | None = None


class QueueSettings(Section):
    job_tier: (
        Annotated[Literal["spot", "basic", "standard", "premium"], BeforeValidator(lambda t: str(t).lower())]
        | None
    ) = None
    priority: Literal["low", "medium", "high"] | None = None


class TrainLimits(Section):
    timeout: Seconds | None = None
    queue_timeout: Seconds | None = None


class Fallback(Section):
    # A run tries a job four times.
    after_preemptions: int = Field(2, ge=1, le=3)
    # None is a dedicated serverless node of the same size.
    compute: ComputeChoice | None = None


class Train(Section):
    unsupported: ClassVar = {
        "outputs": "A job has two outputs: ${{outputs.model}} and ${{outputs.checkpoints}}.",
        "environment": "Use the top-level environment key.",
        "compute": "Use the top-level compute key.",
    }

    type: Literal["command"] = "command"
    trainer: TrainerName | None = None
    code: LocalPath | None = None
    command: Text | None = None
    # Only a pipeline's file stays here. Any other has become the keys that it amounts to.
    file: LocalPath | None = None
    data_input: str | None = None
    model_output: str | None = None
    prepare: Texts = ()
    inputs: dict[InputName, InputValue] = Field(default_factory=dict)
    environment_variables: dict[InputName, Text] = Field(default_factory=dict)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    resources: JobResources = JobResources()
    limits: TrainLimits = TrainLimits()
    queue_settings: QueueSettings = QueueSettings()
    distribution: dict[str, Any] | None = None
    identity: dict[str, Any] | None = None
    fallback: Fallback | None = None

    _forecasts: bool = False

    def for_series(self) -> Self:
        """With the trainer that makes forecasts in place of the one that it names."""
        train = self.model_copy()
        train._forecasts = True
        return train

    @property
    def bundled(self) -> bool:
        return self.command is None and self.file is None

    @property
    def bundled_trainer(self) -> Trainer | None:
        if not self.bundled:
            return None
        if self._forecasts:
            return TRAINERS[FORECASTERS.get(self.trainer or DEFAULT_TRAINER, DEFAULT_TRAINER)]
        return TRAINERS[PRETRAINED if self.model_name else self.trainer or DEFAULT_TRAINER]

    @property
    def takes_images(self) -> bool:
        if self.bundled:
            return self.trainer in (None, "pytorch")
        return "inputs.images" in placeholders(self.command or "") and "images" not in self.inputs

    @property
    def model_name(self) -> str | None:
        """The pretrained model that the PyTorch trainer starts from."""
        name = self.inputs.get("model_name")
        if self._forecasts:
            return str(name or DEFAULT_FORECAST_MODEL) if self.trainer == "pytorch" else None
        return str(name) if name and self.bundled and self.takes_images else None

    @property
    def can_use_gpu(self) -> bool:
        return self.device != "cpu" and (self.bundled_trainer is None or bool(self.bundled_trainer.packages))

    @property
    def launch(self) -> dict[str, Any] | None:
        """The distribution, which for a distributed trainer follows from several nodes."""
        if not (self.bundled_trainer and self.bundled_trainer.distributed):
            return self.distribution
        each = (self.distribution or {}).get(PROCESSES) or 1
        return {"type": "pytorch", PROCESSES: each} if each * self.resources.instance_count > 1 else None

    @property
    def launches_pytorch(self) -> bool:
        return str((self.distribution or {}).get("type")).lower() == "pytorch"

    def as_its_trainer_runs(self) -> Self:
        """Without the nodes and processes that only a distributed trainer would use."""
        if self.bundled_trainer is None or self.bundled_trainer.distributed:
            return self
        resources = self.resources.model_copy(update={"instance_count": 1})
        return self.model_copy(update={"distribution": None, "resources": resources})

    @field_validator("inputs", mode="before")
    @classmethod
    def _packs_constraints(cls, given: Any) -> Any:
        """A job's input is one word."""
        if isinstance(given, dict) and isinstance(signs := given.get(CONSTRAINTS), dict):
            others = {name: each for name, each in given.items() if name != CONSTRAINTS}
            return others | ({CONSTRAINTS: pack_inputs(signs)} if signs else {})
        return given

    @field_validator("trainer", mode="before")
    @classmethod
    def _is_no_script(cls, given: Any) -> Any:
        if isinstance(given, str) and ".py" in given:
            raise problem(
                "a script goes in train.code and train.command, and a feature function in data.features."
            )
        return given

    @model_validator(mode="after")
    def _one_way_to_train(self) -> Self:
        if self.file:
            for key in ("trainer", "code", "command", "distribution"):
                if getattr(self, key):
                    raise problem("with a pipeline, each step has its own.", key)
            if self.resources.instance_count > 1:
                raise problem("with a pipeline, each step has its own.", "resources", "instance_count")
            return self
        for key in ("data_input", "model_output", "prepare"):
            if getattr(self, key):
                raise problem("this is for a pipeline, in train.file.", key)
        if self.trainer and (self.code or self.command):
            raise problem("give either trainer, or code and command, not both.", "trainer")
        if (self.code or self.command is not None) and not (self.command or "").strip():
            raise problem(
                "give the command to run, such as: python train.py --data ${{inputs.data}}", "command"
            )
        if "data" in self.inputs:
            raise problem("this input is the training part of data.path. Remove it.", "inputs", "data")
        return self

    @model_validator(mode="after")
    def _fits_the_trainer(self) -> Self:
        if (trainer := self.bundled_trainer) is None:
            return self
        if self.device == "gpu" and not trainer.iterative:
            raise problem(f"the {trainer.title} trainer cannot use a GPU. Use auto or cpu.", "device")
        if CONSTRAINTS in self.inputs and trainer.iterative and CONSTRAINTS not in trainer.inputs:
            raise problem("a network cannot obey these. Use sklearn or xgboost.", "inputs", CONSTRAINTS)
        if self.distribution and not self.launches_pytorch:
            raise problem("a bundled trainer takes only type: pytorch.", "distribution", "type")
        if mistake := self.distribution_mistake():
            raise problem(*mistake)
        return self

    def distribution_mistake(self) -> tuple[str, ...] | None:
        """In a PyTorch distribution that we act on: a message, then the keys that lead to it."""
        for key, value in (self.distribution or {}).items():
            if key not in ("type", PROCESSES):
                return f"unknown key. {nearest(key, ['type', PROCESSES])}", "distribution", key
            if key == PROCESSES and value is not None and (type(value) is not int or value < 1):
                return "this should be a whole number from 1 up.", "distribution", key
        return None
