"""Chooses what a challenger is compared with: the model in service, unless that has seen the holdout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retrainer.core.checks.leaks import disqualifying_columns
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.errors import UsageError
from retrainer.core.evaluation.comparability import is_same_split, row_matching, why_incomparable
from retrainer.core.evaluation.recipe import Change, has_recipe
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.requests import sweep_request, training_request
from retrainer.core.records import Compute, Dataset, Lineage, ModelVersion, original
from retrainer.core.spec import Spec
from retrainer.core.workspace import Jobs
from retrainer.training.portable.cells.canonical import folded


@dataclass(frozen=True)
class Rival:
    """A version's model, or with no `version` a constant.

    Attributes:
        version: The champion, or an earlier version with its recipe.
        model: That version's model, or the same before its refit. None if it is `incomparable`.
        incomparable: Why this holdout cannot judge it.
        matching: If the split alone cannot tell, how its job finds the rows that it trained on.
    """

    version: ModelVersion | None = None
    model: Lineage | None = None
    incomparable: str | None = None
    matching: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        if self.version is None:
            return "a constant"
        is_judged = self.model is not None and self.model != self.version.lineage
        return f"version {self.version.version}{' before its refit' if is_judged else ''}"


def rival_for(spec: Spec, versions: Sequence[ModelVersion], data: Dataset, change: Change) -> Rival:
    champion = versions[-1] if versions else None
    if champion is None or (champion.lineage and disqualifying_columns(spec, champion.lineage.data, data)):
        return Rival()
    if (why := why_incomparable(champion, data)) or champion.lineage is None:
        return Rival(champion, incomparable=why)
    models = [(champion, champion.lineage)]
    if is_same_split(champion.lineage.data, data) and (cutoff := data.trained_until) is not None:
        line = [champion] if data.preparation.rule.window else line_of(versions)
        models += _models_of([reference_of(versions)] if change.is_routine else line, data)
        models = [each for each in models if _trained_until(each[1]) <= cutoff]
    version, model = models[0] if models else (champion, champion.lineage.judged)
    return Rival(version, model, matching=row_matching(model.data, data))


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


def rival_cutoffs(jobs: Jobs, spec: Spec, versions: Sequence[ModelVersion]) -> list[float]:
    """For a changed recipe, the times up to which the champion's has been trained, the latest first."""
    champion = versions[-1].lineage if versions else None
    if champion is None or champion.trained_until is None or champion.release or spec.data.target is None:
        return []
    try:
        # What the spec would do with the champion's own data, since today's is not read yet.
        data = with_stakes(spec, champion.data, versions[-1])
        anywhere = Compute(name="", max_jobs=1, has_gpu=True)
        request = training_request(spec, data, code_for(spec), champion.environment, anywhere)
        same = has_recipe(champion, jobs, spec, sweep_request(spec, data, request) if spec.sweep else request)
    except UsageError:
        return []
    then, asked = champion.data.preparation, (spec.data.history, folded(spec.data.weight or ""))
    drops = not set(map(folded, spec.data.drop)) <= set(map(folded, then.drop))
    if same and not drops and asked == (then.rule.history, folded(then.weight or "")):
        return []
    return [_trained_until(model) for _, model in _models_of(line_of(versions), champion.data)]


def _models_of(line: Sequence[ModelVersion], data: Dataset) -> list[tuple[ModelVersion, Lineage]]:
    """Each version's model and the same before its refit, as far as their rows have the data's order."""
    alike = [(v, v.lineage) for v in line if v.lineage and is_same_split(v.lineage.data, data)]
    return [(version, each) for version, model in alike for each in (model, model.judged)]


def _trained_until(model: Lineage) -> float:
    return math.inf if model.trained_until is None else model.trained_until
