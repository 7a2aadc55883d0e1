"""The sums that a metric's formula is written in.

Rows are dealt into buckets, and a weighting gives each bucket a weight. A plain score is one weighting of one
bucket, and a bootstrap is thousands of weightings, so one formula serves both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt

from .table import METRICS, Metric, metric_named

Array = npt.NDArray[Any]

RESAMPLES, BUCKETS = 2000, 400
# With several weightings, probabilities are ranked in this many steps.
_STEPS = 100
# Keeps the loss finite for a class that the model rules out, or has never seen.
_LEAST_PROBABILITY = 1e-15


@lru_cache(maxsize=4)
def bootstrap_weights(buckets: int) -> Array:
    """The plain weighting, and then one for each resample."""
    drawn = np.random.RandomState(0).multinomial(buckets, np.full(buckets, 1 / buckets), RESAMPLES)
    return np.vstack([np.ones(buckets), drawn])


@dataclass(frozen=True)
class WeightedRows:
    """A model's predictions beside the truth. Every sum has one entry for each weighting.

    Attributes:
        truth: A number for each row, or for classification the position of its class.
        predicted: The same, as the model has it.
        probabilities: A column for each class, if the model gives them.
        classes: How many classes there are. 0 for regression.
        buckets: Each row's bucket.
        weights: A row for each weighting, with a column for each bucket.
        positive: The position of the positive class. If none is named, that is the last of two.
        costs: Those of a false negative and of a false positive.
        row_weights: How much each row counts, if not all alike.
        scales: For a forecast, what MASE divides each row's error by.
        bounds: For a forecast, a column of lower bounds and one of upper bounds.
        baseline: For a forecast, that of seasonal naive, which takes the place of the best constant.
    """

    truth: Array
    predicted: Array
    probabilities: Array | None = None
    classes: int = 0
    buckets: Array | int = 0
    weights: Array = field(default_factory=lambda: np.ones((1, 1)))
    positive: int | None = None
    costs: Sequence[float] | None = None
    row_weights: Array | None = None
    scales: Array | None = None
    bounds: Array | None = None
    baseline: Array | None = None

    def scores(self, metric: str | Metric) -> Array:
        """The metric under each weighting. Raises InputError for an unknown metric."""
        with np.errstate(all="ignore"):
            return np.asarray((metric_named(metric) if isinstance(metric, str) else metric).formula(self))

    def all_scores(self, only: Iterable[str] | None = None) -> dict[str, float]:
        """Every metric that these predictions allow, or `only` some. Undefined ones are left out."""
        tasks = ["classification" if self.classes else "regression"]
        tasks += [] if self.scales is None else ["forecasting"]
        wanted = set(METRICS if only is None else only)
        scores = {
            name: float(self.scores(name)[0])
            for name, metric in METRICS.items()
            if name in wanted
            and metric.task in tasks
            and (self.probabilities is not None or not metric.needs_probabilities)
        }
        return {name: score for name, score in scores.items() if np.isfinite(score)}

    def with_best_constant(self, metric: Metric | None = None) -> WeightedRows:
        """The same rows, predicted by their own mean, or by their commonest class and the classes' shares.

        Where the metric asks for it, the class is the one that scores best.
        """
        if self.baseline is not None:
            # With bounds as wide as the model's, so that only the forecasts are compared.
            bounds = None if self.bounds is None else self.bounds + (self.baseline - self.predicted)[:, None]
            return replace(self, predicted=self.baseline, bounds=bounds)
        count, plain = len(self.truth), replace(self, buckets=0, weights=np.ones((1, 1)))
        with np.errstate(all="ignore"):
            if not self.classes:
                return replace(self, predicted=np.full(count, plain.mean(self.truth)[0]))
            shares = plain.actual_counts[0] / plain.actual_counts.sum()
        label = int(shares.argmax())
        plain = replace(plain, probabilities=np.tile(shares, (count, 1)))
        if metric and metric.best_constant == "best_class":
            tried = [
                replace(plain, predicted=np.full(count, each)).scores(metric)[0]
                for each in range(self.classes)
            ]
            merits = np.array(tried) * (1 if metric.goal == "maximize" else -1)
            label = int(np.nanargmax(merits)) if np.isfinite(merits).any() else label
        return replace(self, predicted=np.full(count, label), probabilities=plain.probabilities)

    def perfect(self) -> WeightedRows:
        """The same rows, each predicted rightly."""
        rated = np.eye(self.classes)[self.truth] if self.classes else None
        return replace(self, predicted=self.truth, probabilities=rated)

    def resampled(self, groups: Array) -> WeightedRows:
        """With the weightings of a bootstrap that draws whole groups."""
        places = np.unique(groups, return_inverse=True)[1]
        count = min(int(places.max()) + 1, BUCKETS)
        return replace(self, buckets=places % count, weights=bootstrap_weights(count))

    def mean(self, values: Array) -> Array:
        """The mean of one value for each row."""
        return np.asarray((self.sums(values) / self.sums(None))[:, 0])

    def sums(self, values: Array | None, kinds: Array | int = 0, width: int = 1) -> Array:
        """For each of `width` kinds of row, the sum of the values, or with None the count of rows."""
        cells = np.broadcast_to(self.buckets * width + kinds, len(self.truth))
        if self.row_weights is not None:
            values = self.row_weights if values is None else values * self.row_weights
        table = np.bincount(cells, values, self.weights.shape[1] * width)
        return np.asarray(self.weights @ table.reshape(-1, width))

    def scaled(self, values: Any) -> Array:
        """Each over its row's scale, and 0 for a row that has none."""
        assert self.scales is not None
        return np.where(self.scales > 0, values / self.scales, 0)

    @property
    def pinball_loss(self) -> Array:
        """One value for each row: the mean over the quantiles 0.1, 0.5 and 0.9."""
        assert self.bounds is not None
        errors = self.truth[:, None] - np.column_stack([self.predicted, self.bounds])
        return np.asarray((errors * (np.array([0.5, 0.1, 0.9]) - (errors < 0))).mean(axis=1))

    @property
    def present_classes(self) -> Array:
        return np.unique(self.truth)

    @property
    def ranked_classes(self) -> Array:
        """Of two classes, the last. Of more, each in its turn."""
        present = self.present_classes
        return present[-1:] if len(present) == 2 else present

    @property
    def positive_classes(self) -> Array:
        return self.ranked_classes if self.positive is None else np.array([self.positive])

    @property
    def cost_of_each(self) -> Array:
        """One value for each row, which is NaN without costs."""
        if self.costs is None:
            return np.full(len(self.truth), np.nan)
        positive = self.classes - 1 if self.positive is None else self.positive
        actual, flagged = self.truth == positive, self.predicted == positive
        return np.asarray(self.costs[0] * (actual & ~flagged) + self.costs[1] * (flagged & ~actual), float)

    @property
    def squared_error_of_probabilities(self) -> Array:
        """One value for each row, summed over the classes."""
        assert self.probabilities is not None
        of_truth = self.probabilities[np.arange(len(self.truth)), self.truth]
        return np.asarray((self.probabilities**2).sum(axis=1) - 2 * of_truth + 1)

    @property
    def true_positives(self) -> Array:
        """This and the two counts below have a column for each class."""
        return self.sums(self.predicted == self.truth, self.truth, self.classes)

    @property
    def actual_counts(self) -> Array:
        return self.sums(None, self.truth, self.classes)

    @property
    def predicted_counts(self) -> Array:
        return self.sums(None, self.predicted, self.classes)

    @property
    def log_probability_of_truth(self) -> Array:
        """One value for each row."""
        assert self.probabilities is not None
        of_truth = self.probabilities[np.arange(len(self.truth)), self.truth]
        return np.asarray(np.log(np.clip(of_truth, _LEAST_PROBABILITY, 1)))

    def mean_over_classes(self, score: Callable[[int], Array], labels: Iterable[int]) -> Array:
        """The unweighted mean of a score for each class, over the classes for which it is defined."""
        by_class = np.column_stack([score(label) for label in labels])
        known = np.isfinite(by_class)
        return np.asarray(np.where(known, by_class, 0).sum(axis=1) / known.sum(axis=1))

    def area_under_roc(self, label: int) -> Array:
        """The area for one class against the rest."""
        yes, no = self._by_rank(label)
        return np.asarray(
            (yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1) / (yes.sum(axis=1) * no.sum(axis=1))
        )

    def average_precision(self, label: int) -> Array:
        """For one class against the rest."""
        yes, no = (each[:, ::-1] for each in self._by_rank(label, finer_at_the_top=True))
        precision = np.nan_to_num(yes.cumsum(axis=1) / (yes + no).cumsum(axis=1))
        return np.asarray((yes * precision).sum(axis=1) / yes.sum(axis=1))

    def _by_rank(self, label: int, *, finer_at_the_top: bool = False) -> tuple[Array, Array]:
        """The rows of the class and the other rows, counted at each step of its rising probability."""
        assert self.probabilities is not None
        column = self.probabilities[:, label]
        if len(self.weights) == 1:
            steps = np.unique(column, return_inverse=True)[1]
        elif finer_at_the_top:
            # A rare class has nearly all of its precision in the first hundredth of the rows.
            above = len(column) - np.searchsorted(np.sort(column), column)
            steps = (_STEPS * (1 - np.log(above) / np.log(len(column) + 1))).astype(int)
        else:
            steps = np.searchsorted(np.sort(column), column) * _STEPS // len(column)
        width = int(steps.max()) + 1
        return self.sums(self.truth == label, steps, width), self.sums(self.truth != label, steps, width)
