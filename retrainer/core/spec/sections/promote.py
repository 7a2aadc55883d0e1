"""The spec's `promote`: what a good model is, and when a challenger replaces the champion."""

import re
from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from retrainer.core.spec.sections.base import Section, Texts, problem
from retrainer.programs.metrics.table import GOALS, Goal


class Costs(Section):
    false_negative: float = Field(gt=0)
    false_positive: float = Field(gt=0)


class Promote(Section):
    when: Literal["auto", "better", "not_worse", "always", "never"] = "auto"
    refit: bool = True
    metric: str | None = None
    goal: Goal | None = None
    min_improvement: float | None = Field(None, ge=0)
    confidence: float = Field(0.985, ge=0.5, lt=1)
    min_class_rows: int = Field(5, ge=0)
    tolerance: float = Field(0, ge=0)
    floor: float | None = None
    slices: Texts = ()
    warn_after_days: float | None = Field(None, ge=0)
    costs: Costs | None = None
    threshold: float | None = Field(None, gt=0, lt=1)
    approval: bool = False

    @property
    def function(self) -> tuple[str, str] | None:
        """The file and the function, for a metric that is written as metrics.py:profit."""
        found = re.fullmatch(r"(.+\.py):([^\W\d]\w*)", self.metric or "")
        return (found[1], found[2]) if found else None

    @property
    def metric_name(self) -> str | None:
        """What results call the metric. None leaves it to the task."""
        if self.function:
            # A colon is not allowed in the name of an MLflow metric everywhere.
            return re.sub(r"[^\w-]", "_", PurePath(self.function[0]).stem) + f".{self.function[1]}"
        return self.metric or ("cost" if self.costs else None)

    @model_validator(mode="before")
    @classmethod
    def _a_least_gain_asks_for_better(cls, given: Any) -> Any:
        asks = isinstance(given, dict) and given.get("min_improvement") is not None
        return {"when": "better", **given} if asks else given

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if self.when == "not_worse" and self.floor is None:
            raise problem("not_worse needs promote.floor, the worst score that may be registered.", "when")
        if self.goal and (known := GOALS.get(self.metric_name or "", self.goal)) != self.goal:
            raise problem(f"{self.metric_name} is a metric to {known}.", "goal")
        if self.function and self.goal is None:
            raise problem("a function of your own needs promote.goal: maximize or minimize.", "metric")
        return self
