"""The `sweep` section. Its fields and their meanings are Azure ML's."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from retrainer.core.spec.section import Count, InputName, InputValue, Seconds, Section, problem
from retrainer.training.metric_names import Goal

_BOUNDS = ("min_value", "max_value")
_SPREAD = ("mu", "sigma")
_FIELDS = {
    "choice": ("values",),
    "randint": ("upper",),
    "uniform": _BOUNDS,
    "loguniform": _BOUNDS,
    "quniform": (*_BOUNDS, "q"),
    "qloguniform": (*_BOUNDS, "q"),
    "normal": _SPREAD,
    "lognormal": _SPREAD,
    "qnormal": (*_SPREAD, "q"),
    "qlognormal": (*_SPREAD, "q"),
}
_LARGEST_EXPONENT = 700
DEFAULT_TRIALS = 20
MAX_TRIALS = 1000


class Distribution(Section):
    type: str
    values: tuple[InputValue, ...] | None = Field(None, min_length=1)
    upper: Count | None = None
    min_value: float | None = None
    max_value: float | None = None
    mu: float | None = None
    sigma: float | None = Field(None, gt=0)
    q: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _fields_fit_the_type(self) -> Self:
        if self.type not in _FIELDS:
            raise problem(f"unknown distribution. The types are: {', '.join(_FIELDS)}.", "type")
        if set(self.model_dump(exclude_none=True)) != {"type", *_FIELDS[self.type]}:
            raise problem(f"{self.type} takes exactly: {', '.join(_FIELDS[self.type])}.")
        if self.min_value is not None and self.max_value is not None and self.min_value >= self.max_value:
            raise problem("min_value must be below max_value.")
        reach = max(self.max_value or 0, (self.mu or 0) + 10 * (self.sigma or 0))
        if "log" in self.type and reach > _LARGEST_EXPONENT:
            raise problem(f"{self.type} takes natural logarithms, and these are too large.")
        return self


class Sampling(Section):
    type: Literal["random", "grid"] = "random"
    seed: int = 0
    rule: Literal["random"] = "random"


class Objective(Section):
    primary_metric: str | None = None
    goal: Annotated[Goal, BeforeValidator(lambda goal: str(goal).lower())] | None = None


class SweepLimits(Section):
    max_total_trials: Count | None = Field(None, le=MAX_TRIALS)
    max_concurrent_trials: Count = 4
    timeout: Seconds | None = None
    trial_timeout: Seconds | None = None


class Sweep(Section):
    unsupported: ClassVar = {"early_termination": "Remove it: limits.trial_timeout bounds each trial."}

    type: Literal["sweep"] = "sweep"
    sampling_algorithm: Sampling = Sampling()
    search_space: dict[InputName, Distribution] = Field(min_length=1)
    objective: Objective = Objective()
    limits: SweepLimits = SweepLimits()

    @property
    def trials(self) -> int:
        if self.sampling_algorithm.type != "grid":
            return self.limits.max_total_trials or DEFAULT_TRIALS
        size = math.prod(len(choice.values or ()) for choice in self.search_space.values())
        return min(size, self.limits.max_total_trials or size)

    @field_validator("sampling_algorithm", mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _grid_takes_choices(self) -> Self:
        for name, distribution in self.search_space.items():
            if self.sampling_algorithm.type == "grid" and distribution.type != "choice":
                raise problem("grid sampling takes only type: choice.", "search_space", name)
        if self.trials > MAX_TRIALS:
            raise problem(
                f"the grid has {self.trials} points, and a sweep runs at most {MAX_TRIALS} trials. "
                "Shrink it, or use random sampling.",
                "search_space",
            )
        return self
