"""Compares two models on the same rows: the gain, its interval, and whether there are enough rows."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from retrainer.core.evaluation.bootstrap import confidence_margins, point_score
from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.holdout import Array, Holdout, Predictions
from retrainer.core.records import Comparison
from retrainer.training.catalog.metrics import Metric

MIN_GROUPS = 10
MAX_SLICES = 50


def slice_rows(holdout: Holdout) -> dict[str, Array]:
    """For each common value of each column in promote.slices, the rows that have it."""
    rows = {}
    for name, cells in holdout.slices.items():
        values, counts = np.unique(cells, return_counts=True)
        for value in sorted(values[np.argsort(-counts, kind="stable")[:MAX_SLICES]]):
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
        return replace(
            self,
            holdout=self.holdout.at(rows),
            challenger=self.challenger.at(rows),
            rival=self.rival.at(rows),
        )

    def compare(self, label: str, risk: float) -> Comparison | None:
        """None where the metric is undefined, as ROC AUC is on one class."""
        name = self.metric.name
        ours, theirs = (point_score(name, self.holdout, each) for each in (self.challenger, self.rival))
        if not math.isfinite(gained := gain(ours, theirs, self.metric.goal)):
            return None
        below, above = confidence_margins(name, self.holdout, self.challenger, self.rival, risk)
        low, high = (gained - below, gained + above) if math.isfinite(below) else (None, None)
        return Comparison(
            label=label,
            rows=len(self.holdout.truth),
            challenger=ours,
            rival=theirs,
            gain=gained,
            low=low,
            high=high,
            shortage=self._shortage(),
        )

    def compare_slices(self, risk: float) -> list[Comparison]:
        """One comparison for each common value of each column in promote.slices."""
        rows = slice_rows(self.holdout)
        # Among many slices one would look worse by chance, so they share the risk.
        found = (self.on(chosen).compare(label, risk / len(rows)) for label, chosen in rows.items())
        return [each for each in found if each]

    def _shortage(self) -> str:
        holdout, least = self.holdout, self.min_class_rows
        if (groups := len(np.unique(holdout.groups))) < MIN_GROUPS:
            return f"only {groups} independent rows"
        if not holdout.classes:
            return ""
        # One customer's rows count once.
        present, counts = np.unique(
            np.unique(np.column_stack([holdout.truth, holdout.groups]), axis=0)[:, 0].astype(int),
            return_counts=True,
        )
        if len(present) < 2:
            return "rows of only one class"
        # Among many classes, a rare one hardly moves a mean over rows.
        minor = len(present) > 2 and self.metric.weighs_rows_equally
        if counts[counts < least].sum() <= (0.1 * counts.sum() if minor else 0):
            return ""
        rarest = holdout.classes[present[counts.argmin()]]
        return f"only {counts.min()} of the class {rarest!r}, under promote.min_class_rows ({least})"
