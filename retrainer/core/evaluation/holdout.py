"""What a verdict rests on: the holdout's rows and each model's answers, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy.typing as npt

from retrainer.training.catalog.metrics import Metric, metric_named
from retrainer.training.catalog.weighted_rows import WeightedRows

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Predictions:
    """One model's predictions. A class is its position in the holdout's `classes`."""

    predicted: Array
    # A column for each class.
    probabilities: Array | None = None

    def at(self, rows: Array) -> "Predictions":
        return Predictions(
            self.predicted[rows], None if self.probabilities is None else self.probabilities[rows]
        )


@dataclass(frozen=True)
class Holdout:
    truth: Array
    # Rows with one value here are not independent, such as one customer's.
    groups: Array
    # Empty for regression.
    classes: Sequence[str] = ()
    # Whether each row is new since the champion's data, where that is known.
    new: Array | None = None
    # Whether it is from after the drift that the champion, or one before it, won by.
    drifted: Array | None = None
    # The cells of each column in promote.slices.
    slices: Mapping[str, Array] = field(default_factory=dict)
    # These three are as in `WeightedRows`.
    positive: int | None = None
    costs: tuple[float, float] | None = None
    weights: Array | None = None
    # The user's function, once a job has scored the models with it.
    own: Metric | None = None

    def metric(self, name: str) -> Metric:
        return self.own if self.own and self.own.name == name else metric_named(name)

    def beside(self, predictions: Predictions) -> WeightedRows:
        """What a metric's formula takes."""
        return WeightedRows(
            self.truth,
            predictions.predicted,
            predictions.probabilities,
            len(self.classes),
            positive=self.positive,
            costs=self.costs,
            row_weights=self.weights,
        )

    def at(self, rows: Array) -> Self:
        return replace(
            self,
            truth=self.truth[rows],
            groups=self.groups[rows],
            new=None if self.new is None else self.new[rows],
            drifted=None if self.drifted is None else self.drifted[rows],
            weights=None if self.weights is None else self.weights[rows],
            slices={name: cells[rows] for name, cells in self.slices.items()},
        )
