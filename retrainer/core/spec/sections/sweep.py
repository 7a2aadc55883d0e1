"""The `sweep` section. Its fields and their meanings are Azure ML's."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from retrainer.core.spec.sections.base import Count, InputName, InputValue, Seconds, Section, problem
from retrainer.programs.metrics.table import Goal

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
_TAKEN_BY = {"grid": ("choice",), "bayesian": ("choice", "uniform", "quniform")}
# The SDK also takes MedianStopping for median_stopping.
_SNAKE = BeforeValidator(lambda word: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(word)).lower())
DEFAULT_TRIALS = 20
# For an auto sweep that has a timeout, which is then meant to end it.
AUTO_TRIALS = 100
MAX_TRIALS = 1000


class Distribution(Section):
    type: Annotated[str, BeforeValidator(lambda kind: str(kind).lower().replace("_", ""))]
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
    unsupported: ClassVar = {"logbase": "Write the bounds as natural logarithms."}

    type: Annotated[Literal["random", "grid", "bayesian"], _SNAKE] = "random"
    seed: int = 0
    rule: Annotated[Literal["random", "sobol"], _SNAKE] = "random"

    @model_validator(mode="after")
    def _only_random_has_a_rule(self) -> Self:
        if self.rule == "sobol" and self.type != "random":
            raise problem("this needs type: random.", "rule")
        return self


class Policy(Section):
    """When a running trial is stopped. An interval is one report of the primary metric."""

    type: Annotated[Literal["bandit", "median_stopping", "truncation_selection"], _SNAKE]
    # Azure ML's own default is 0, which it treats as 1.
    evaluation_interval: Annotated[int, Field(ge=0), AfterValidator(lambda given: given or 1)] = 1
    delay_evaluation: int = Field(0, ge=0)
    slack_factor: float | None = Field(None, ge=0)
    slack_amount: float | None = Field(None, ge=0)
    truncation_percentage: int | None = Field(None, ge=1, le=99)

    @model_validator(mode="after")
    def _fields_fit_the_type(self) -> Self:
        owners = {"slack_factor": "bandit", "slack_amount": "bandit"}
        for key, owner in (owners | {"truncation_percentage": "truncation_selection"}).items():
            if self.type != owner and getattr(self, key) is not None:
                raise problem(f"this needs type: {owner}.", key)
        # The SDK writes 0 for the one that is not used.
        if self.type == "bandit" and (
            (self.slack_factor and self.slack_amount)
            or (self.slack_factor, self.slack_amount) == (None, None)
        ):
            raise problem("bandit takes either slack_factor or slack_amount.")
        if self.type == "truncation_selection" and self.truncation_percentage is None:
            raise problem("truncation_selection needs truncation_percentage, from 1 to 99.")
        return self


class Objective(Section):
    primary_metric: str | None = None
    goal: Annotated[Goal, BeforeValidator(lambda goal: str(goal).lower())] | None = None


class SweepLimits(Section):
    max_total_trials: Count | None = Field(None, le=MAX_TRIALS)
    max_concurrent_trials: Count = 4
    timeout: Seconds | None = None
    trial_timeout: Seconds | None = None


class Sweep(Section):
    type: Literal["sweep"] = "sweep"
    sampling_algorithm: Sampling = Sampling()
    # Empty for `auto`.
    search_space: dict[InputName, Distribution]
    objective: Objective = Objective()
    limits: SweepLimits = SweepLimits()
    early_termination: Policy | None = None

    @property
    def is_auto(self) -> bool:
        return not self.search_space

    @property
    def trials(self) -> int:
        if self.sampling_algorithm.type != "grid":
            by_time = self.is_auto and self.limits.timeout
            return self.limits.max_total_trials or (AUTO_TRIALS if by_time else DEFAULT_TRIALS)
        size = math.prod(len(choice.values or ()) for choice in self.search_space.values())
        return min(size, self.limits.max_total_trials or size)

    @field_validator("sampling_algorithm", mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @field_validator("search_space", mode="before")
    @classmethod
    def _auto_or_some(cls, given: Any) -> Any:
        if given == {}:
            raise problem("this cannot be empty.")
        return {} if given == "auto" else given

    @model_validator(mode="after")
    def _fits_the_sampling(self) -> Self:
        sampling = self.sampling_algorithm
        if self.is_auto and (sampling.type, sampling.rule) != ("random", "random"):
            raise problem(
                "an auto sweep chooses its own trials, and takes only a seed.", "sampling_algorithm"
            )
        taken = _TAKEN_BY.get(sampling.type, tuple(_FIELDS))
        for name, distribution in self.search_space.items():
            if distribution.type not in taken:
                message = f"{sampling.type} sampling takes only type: {', '.join(taken)}."
                raise problem(message, "search_space", name)
        if sampling.type == "bayesian" and self.early_termination:
            message = (
                "bayesian sampling learns from finished trials, so it takes no policy. Remove one of them."
            )
            raise problem(message, "early_termination")
        if self.trials > MAX_TRIALS:
            raise problem(
                f"the grid has {self.trials} points, and a sweep runs at most {MAX_TRIALS} trials. "
                "Shrink it, or use random sampling.",
                "search_space",
            )
        return self
