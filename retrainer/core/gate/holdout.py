"""What a verdict rests on: the holdout's rows and each model's answers, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from retrainer.programs.metrics.table import Metric, metric_named
from retrainer.programs.metrics.weighted_rows import WeightedRows

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Predictions:
    """One model's predictions. A class is its position in the holdout's `classes`."""

    predicted: Array
    # A column for each class.
    probabilities: Array | None = None
    # For a forecast, a column for each of its two bounds.
    bounds: Array | None = None

    def at(self, rows: Array) -> "Predictions":
        others = (None if each is None else each[rows] for each in (self.probabilities, self.bounds))
        return Predictions(self.predicted[rows], *others)


@dataclass(frozen=True)
class Holdout:
    truth: Array
    # Rows with one value here are not independent, such as one customer's.
    groups: Array
    # Empty for regression.
    classes: Sequence[str] = ()
    # In time order: each row's block of time, which is resampled in place of its group.
    blocks: Array | None = None
    # Without an order in time: whether each row is new since the champion's data, where that is known.
    new: Array | None = None
    # The cells of each column in promote.slices.
    slices: Mapping[str, Array] = field(default_factory=dict)
    # These five are as in `WeightedRows`.
    positive: int | None = None
    costs: tuple[float, float] | None = None
    weights: Array | None = None
    scales: Array | None = None
    baseline: Array | None = None
    # The user's function, once a job has scored the models with it.
    own: Metric | None = None

    def metric(self, name: str) -> Metric:
        return self.own if self.own and self.own.name == name else metric_named(name)

    @property
    def resampled_by(self) -> Array:
        return self.groups if self.blocks is None else self.blocks

    def score(self, metric: Metric, predictions: Predictions) -> float:
        """NaN where the metric is undefined."""
        return float(self.with_predictions(predictions).scores(metric)[0])

    def all_scores(self, predictions: Predictions) -> dict[str, float]:
        return self.with_predictions(predictions).all_scores()

    def best_constant(self, metric: Metric | None = None) -> Predictions:
        rows = self.with_predictions(Predictions(self.truth)).with_best_constant(metric)
        return Predictions(rows.predicted, rows.probabilities)

    def seasonal_naive(self, beside: Predictions) -> Predictions:
        """The baseline of a forecast."""
        rows = self.with_predictions(beside).with_best_constant()
        return Predictions(rows.predicted, bounds=rows.bounds)

    def with_predictions(self, predictions: Predictions) -> WeightedRows:
        """What a metric's formula takes."""
        return WeightedRows(
            self.truth,
            predictions.predicted,
            predictions.probabilities,
            len(self.classes),
            positive=self.positive,
            costs=self.costs,
            row_weights=self.weights,
            scales=self.scales,
            bounds=predictions.bounds,
            baseline=self.baseline,
        )

    def at(self, rows: Array) -> Self:
        arrays: dict[str, Any] = {
            n: each[rows] for n, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, slices={name: cells[rows] for name, cells in self.slices.items()}, **arrays)
