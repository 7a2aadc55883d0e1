"""The sums that a metric's formula is written in.

Rows are dealt into buckets, and a weighting gives each bucket a weight. A plain score is one weighting of one
bucket, and a bootstrap is thousands of weightings, so one formula serves both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import numpy.typing as npt

from .metrics import METRICS, metric_named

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
    """

    truth: Array
    predicted: Array
    probabilities: Array | None = None
    classes: int = 0
    buckets: Array | int = 0
    weights: Array = field(default_factory=lambda: np.ones((1, 1)))

    def scores(self, metric: str) -> Array:
        """The metric under each weighting. Raises InputError for an unknown metric."""
        with np.errstate(all="ignore"):
            return np.asarray(metric_named(metric).formula(self))

    def all_scores(self, only: Iterable[str] | None = None) -> dict[str, float]:
        """Every metric that these predictions allow, or `only` some. Undefined ones are left out."""
        task, wanted = (
            "classification" if self.classes else "regression",
            set(METRICS if only is None else only),
        )
        scores = {
            name: float(self.scores(name)[0])
            for name, metric in METRICS.items()
            if name in wanted
            and metric.task == task
            and (self.probabilities is not None or not metric.needs_probabilities)
        }
        return {name: score for name, score in scores.items() if np.isfinite(score)}

    def with_best_constant(self) -> WeightedRows:
        """The same rows, predicted by their own mean, or by their commonest class and the classes' shares."""
        count = len(self.truth)
        if not self.classes:
            return replace(self, predicted=np.full(count, self.truth.mean()))
        shares = np.bincount(self.truth, minlength=self.classes) / count
        return replace(
            self, predicted=np.full(count, shares.argmax()), probabilities=np.tile(shares, (count, 1))
        )

    def mean(self, values: Array) -> Array:
        """The mean of one value for each row."""
        return np.asarray((self.sums(values) / self.sums(None))[:, 0])

    def sums(self, values: Array | None, kinds: Array | int = 0, width: int = 1) -> Array:
        """For each of `width` kinds of row, the sum of the values, or with None the count of rows."""
        cells = np.broadcast_to(self.buckets * width + kinds, len(self.truth))
        table = np.bincount(cells, values, self.weights.shape[1] * width)
        return np.asarray(self.weights @ table.reshape(-1, width))

    @property
    def present_classes(self) -> Array:
        return np.unique(self.truth)

    @property
    def positive_classes(self) -> Array:
        """Of two classes, the last. Of more, each in its turn."""
        present = self.present_classes
        return present[-1:] if len(present) == 2 else present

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
        assert self.probabilities is not None
        column = self.probabilities[:, label]
        if len(self.weights) == 1:
            steps = np.unique(column, return_inverse=True)[1]
        else:
            steps = np.searchsorted(np.sort(column), column) * _STEPS // len(column)
        sides = (self.truth == label, self.truth != label)
        yes, no = (self.sums(side, steps, int(steps.max()) + 1) for side in sides)
        return np.asarray(
            (yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1) / (yes.sum(axis=1) * no.sum(axis=1))
        )
