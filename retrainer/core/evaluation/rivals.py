"""Chooses what a challenger is compared with: the model in service, unless that has seen the holdout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from retrainer.core.checks.leaks import dropped_features
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.errors import UsageError
from retrainer.core.evaluation.comparability import row_matching, why_incomparable
from retrainer.core.evaluation.recipe import Change, has_recipe
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.requests import sweep_request, training_request
from retrainer.core.records import Compute, Dataset, Lineage, ModelVersion, original
from retrainer.core.spec import Spec
from retrainer.core.workspace import Jobs
from retrainer.training.common.cells import folded


@dataclass(frozen=True)
class Rival:
    """A version's model, or with no `version` a constant.

    Attributes:
        version: The champion, or an earlier version with its recipe.
        model: That version's model, or the same before its refit. None if it is `incomparable`.
        incomparable: Why this holdout cannot judge it.
        matching: If its data was split in another way, how its job finds the rows that it trained on.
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


def rival_for(versions: Sequence[ModelVersion], data: Dataset, change: Change) -> Rival:
    champion = versions[-1] if versions else None
    # No honest model could beat a champion that reads the answer from a column.
    if champion is None or (champion.lineage and dropped_features(champion.lineage.data, data)):
        return Rival()
    if (why := why_incomparable(champion, data)) or champion.lineage is None:
        return Rival(champion, incomparable=why)
    if (matching := row_matching(champion.lineage.data, data)) or data.trained_until is None:
        return Rival(champion, champion.lineage, matching=matching)
    if change.is_routine:
        line = [reference_of(versions)]
    else:
        line = [champion] if data.preparation.rule.window else line_of(versions)
    rivals = [Rival(champion, champion.lineage), *_models_of(line, data)]
    earlier = (each for each in rivals if _trained_until(each) <= data.trained_until)
    return next(earlier, Rival(champion, champion.lineage.judged))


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
    return [_trained_until(each) for each in _models_of(line_of(versions), champion.data)]


def _models_of(line: Sequence[ModelVersion], data: Dataset) -> list[Rival]:
    """Each version's model and the same before its refit, as far as their rows have the data's order."""
    alike = (v for v in line if v.lineage and not row_matching(v.lineage.data, data))
    return [Rival(v, model) for v in alike if v.lineage for model in (v.lineage, v.lineage.judged)]


def _trained_until(rival: Rival) -> float:
    return math.inf if rival.model is None or rival.model.trained_until is None else rival.model.trained_until
