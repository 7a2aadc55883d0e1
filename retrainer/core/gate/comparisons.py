"""Compares two models on the same rows: the gain, its interval, and whether there are enough rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.rules import ROUNDING, Evidence
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records import Comparison
from retrainer.core.records.jobs import gain
from retrainer.core.spec.sections.promote import Promote
from retrainer.programs.metrics.bootstrap import bootstrap
from retrainer.programs.metrics.table import Metric, metric_named, usable_metric


def evidence_of(
    promote: Promote,
    metric: str,
    holdout: Holdout,
    challenger: Predictions,
    rival: Predictions | None,
    change: Change,
    *,
    first: bool = False,
) -> Evidence:
    """`rival` is None if the champion is incomparable. For a `first` model it is the baseline."""
    asked = holdout.metric(metric)
    used = usable_metric(asked, challenger.probabilities, (rival or challenger).probabilities)
    if not math.isfinite(score := holdout.score(used, challenger)):
        return Evidence(used.name, used.goal, None, change=change)
    measurable = usable_metric(asked, challenger.probabilities) is asked
    floor_score = (holdout.score(asked, challenger), asked.goal) if measurable else None
    found = Evidence(used.name, used.goal, score, floor_score, change=change)
    risk = 1 - (min(promote.confidence, THRESHOLDS.first_confidence) if first else promote.confidence)
    if holdout.baseline is not None:
        naive = PairedPredictions(used, holdout, challenger, holdout.seasonal_naive(challenger), 0)
        found = replace(found, naive=naive.compare("Against seasonal naive", risk))
    if rival is None:
        return found
    pair = PairedPredictions(used, holdout, challenger, rival, promote.min_class_rows)
    whole = pair.compare("The holdout", risk)
    baseline = (found.naive is not None or _beats_constant(pair, whole, risk)) if first else None
    found = replace(found, comparison=whole, slices=tuple(pair.compare_slices(risk)), baseline=baseline)
    if (new := holdout.new) is None or not new.any():
        return found
    # It is a second chance, so it gets half the risk.
    surer, rows = promote.model_copy(update={"confidence": 1 - risk / 2}), replace(holdout.at(new), new=None)
    recent = evidence_of(surer, metric, rows, challenger.at(new), rival.at(new), change)
    return replace(found, new_rows=recent)


def _beats_constant(pair: "PairedPredictions", found: Comparison | None, risk: float) -> bool:
    if found is None:
        return False
    if found.shortage and not pair.metric.is_own:
        is_clear = found.gain > ROUNDING and pair.beats_shuffling(risk)
    else:
        is_clear = found.low is not None and found.low > 0
    if is_clear or (other := pair.metric.second_opinion) is None:
        return is_clear
    pair = replace(pair, metric=metric_named(other))
    return _beats_constant(pair, pair.compare(other, risk), risk)


def slice_rows(holdout: Holdout) -> dict[str, Array]:
    """For each common value of each column in promote.slices, the rows that have it."""
    rows = {}
    for name, cells in holdout.slices.items():
        values, counts = np.unique(cells, return_counts=True)
        for value in sorted(values[np.argsort(-counts, kind="stable")[: THRESHOLDS.max_slices]]):
            rows[f"{name} is {value or 'blank'}"] = cells == value
    return rows


@dataclass(frozen=True)
class PairedPredictions:
    """Two models' predictions of the same rows. `min_class_rows` is the spec's."""

    metric: Metric
    holdout: Holdout
    challenger: Predictions
    rival: Predictions
    min_class_rows: int

    def on(self, rows: Array) -> Self:
        """The same, for only some of the rows."""
        ours, theirs = self.challenger.at(rows), self.rival.at(rows)
        return replace(self, holdout=self.holdout.at(rows), challenger=ours, rival=theirs)

    def compare(self, label: str, risk: float) -> Comparison | None:
        """None where the metric is undefined, as ROC AUC is on one class."""
        models = (self.challenger, self.rival)
        ours, theirs = (self.holdout.score(self.metric, each) for each in models)
        if not math.isfinite(gained := gain(ours, theirs, self.metric.goal)):
            return None
        one, other = map(self.holdout.with_predictions, models)
        low = high = None
        if spread := bootstrap(self.metric, one, other, self.holdout.resampled_by):
            below, above = spread.margins(risk)
            low, high = gained - below, gained + above
        scores: dict[str, Any] = {
            "challenger": ours,
            "rival": theirs,
            "gain": gained,
            "low": low,
            "high": high,
        }
        return Comparison(label=label, rows=len(self.holdout.truth), shortage=self._shortage(), **scores)

    def compare_slices(self, risk: float) -> list[Comparison]:
        """One comparison for each common value of each column in promote.slices."""
        rows = slice_rows(self.holdout)
        # Among many slices one would look worse by chance, so they share the risk.
        found = (self.on(chosen).compare(label, risk / len(rows)) for label, chosen in rows.items())
        return [each for each in found if each]

    def beats_shuffling(self, risk: float) -> bool:
        """A permutation test on one row of each group. It holds on the few rows where a bootstrap fails."""
        pair = self.on(np.unique(self.holdout.groups, return_index=True)[1][:2000])
        random = np.random.RandomState(0)
        orders = (random.permutation(len(pair.holdout.truth)) for _ in range(399))
        shuffled = np.array([pair.holdout.score(self.metric, pair.challenger.at(each)) for each in orders])
        score, sign = pair.holdout.score(self.metric, pair.challenger), gain(1, 0, self.metric.goal)
        return bool(1 + np.sum(~(sign * shuffled < sign * score - ROUNDING)) <= risk * (len(shuffled) + 1))

    def _shortage(self) -> str:
        holdout, least = self.holdout, self.min_class_rows
        if (groups := len(np.unique(holdout.groups))) < THRESHOLDS.min_groups:
            return f"only {groups} independent rows"
        if not holdout.classes:
            return ""
        # One customer's rows count once.
        distinct = np.unique(np.column_stack([holdout.truth, holdout.groups]), axis=0)
        present, counts = np.unique(distinct[:, 0].astype(int), return_counts=True)
        if len(present) < 2:
            return "rows of only one class"
        # Among many classes, a rare one hardly moves a mean over rows.
        minor = len(present) > 2 and self.metric.weighs_rows_equally
        if counts[counts < least].sum() <= (0.1 * counts.sum() if minor else 0):
            return ""
        rarest = holdout.classes[present[counts.argmin()]]
        return f"only {counts.min()} of the class {rarest!r}, under promote.min_class_rows ({least})"
