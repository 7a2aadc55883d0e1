"""Chooses what a challenger is compared with: the model in service, unless that has seen the holdout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retrainer.core.data.checks import disqualifying_columns
from retrainer.core.data.comparability import (
    is_another_forecast,
    is_same_split,
    row_matching,
    why_incomparable,
)
from retrainer.core.gate.recipe import Change
from retrainer.core.records import Dataset, Lineage, ModelVersion, original
from retrainer.core.spec import Spec
from retrainer.programs.common.errors import listed

SEASONAL_NAIVE = "seasonal naive"


@dataclass(frozen=True)
class Rival:
    """A version's model, or with no `version` the baseline.

    Attributes:
        version: The champion, or an earlier version with its recipe.
        model: That version's model, or the same before its refit. None if it is `incomparable`.
        incomparable: Why this holdout cannot judge it.
        matching: If the split alone cannot tell, how its job finds the rows that it trained on.
        baseline: What it is called if it has no version.
    """

    version: ModelVersion | None = None
    model: Lineage | None = None
    incomparable: str | None = None
    matching: dict[str, Any] | None = None
    baseline: str = "a constant"

    @property
    def name(self) -> str:
        if self.version is None:
            return self.baseline
        is_judged = self.model is not None and self.model != self.version.lineage
        return f"version {self.version.version}{' before its refit' if is_judged else ''}"


def rival_for(spec: Spec, versions: Sequence[ModelVersion], data: Dataset, change: Change) -> Rival:
    champion = versions[-1] if versions else None
    if champion is None or (champion.lineage and why_it_does_not_count(spec, champion.lineage.data, data)):
        return Rival(baseline=SEASONAL_NAIVE) if data.series else Rival()
    if (why := why_incomparable(champion, data)) or champion.lineage is None:
        return Rival(champion, incomparable=why)
    models = [(champion, champion.lineage)]
    if is_same_split(champion.lineage.data, data) and (cutoff := data.trained_until) is not None:
        line = [champion] if data.preparation.rule.window else line_of(versions)
        models += models_of([reference_of(versions)] if change.is_routine else line, data)
        models = [each for each in models if last_time_of(each[1]) <= cutoff]
    version, model = models[0] if models else (champion, champion.lineage.judged)
    return Rival(version, model, matching=row_matching(model.data, data))


def why_it_does_not_count(spec: Spec, then: Dataset, now: Dataset) -> str:
    """For a champion with that data. Empty if a challenger has to face it."""
    if is_another_forecast(then, now):
        return "it was not trained for what the spec's forecasting now asks"
    columns = disqualifying_columns(spec, then, now)
    return f"it uses {listed(columns)}, which is now left out" if columns else ""


def line_of(versions: Sequence[ModelVersion]) -> list[ModelVersion]:
    """The champion, and then the versions that led to it by routine retrains."""
    line, by_number = [versions[-1]], {each.version: each for each in versions}
    while (last := original(line[-1], versions).lineage) and last.follows in by_number:
        line.append(by_number[last.follows or 0])
    return line


def reference_of(versions: Sequence[ModelVersion]) -> ModelVersion:
    """The champion, or if it had too few new rows to judge, the last version that had enough.

    Rows count as new since that one, so that small batches add up.
    """
    line = line_of(versions)
    sure = (v for v in line if not v.lineage or not v.lineage.provisional or v.lineage.restores)
    return next(sure, line[-1])


def models_of(line: Sequence[ModelVersion], data: Dataset) -> list[tuple[ModelVersion, Lineage]]:
    """Each version's model and the same before its refit, as far as their rows have the data's order."""
    alike = [(v, v.lineage) for v in line if v.lineage and is_same_split(v.lineage.data, data)]
    return [(version, each) for version, model in alike for each in (model, model.judged)]


def last_time_of(model: Lineage) -> float:
    return math.inf if model.trained_until is None else model.trained_until
