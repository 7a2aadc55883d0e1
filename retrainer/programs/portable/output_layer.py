"""Turns a model's outputs into labels, probabilities or quantities, and takes the mean of several models."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from .decisions import balanced_by, decided_by


class _Trained(BaseEstimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> None:
        """scikit-learn takes only what has this method for an estimator."""
        raise TypeError("This model cannot be fitted again. Run its trainer.")

    def __sklearn_is_fitted__(self) -> bool:
        return True


class Classifier(ClassifierMixin, _Trained):  # type: ignore[misc]
    def __init__(self, core: Any, labels: Any) -> None:
        self.core = core
        self.labels = labels

    @property
    def classes_(self) -> Any:
        return self.labels

    def predict_proba(self, X: Any) -> Any:
        return softmax(self.core.outputs(X).astype(np.float64), axis=1)

    def predict(self, X: Any) -> Any:
        return self.labels[self.core.outputs(X).argmax(axis=1)]


class Regressor(RegressorMixin, _Trained):  # type: ignore[misc]
    def __init__(self, core: Any, centre: float, scale: float) -> None:
        self.core = core
        self.centre = centre
        self.scale = scale

    def predict(self, X: Any) -> Any:
        return self.core.outputs(X)[:, 0].astype(np.float64) * self.scale + self.centre


class Decisions(ClassifierMixin, _Trained):  # type: ignore[misc]
    """A classifier that decides by a threshold for the class at `positive`, or else by a balance."""

    def __init__(
        self,
        estimator: Any,
        positive: int = 0,
        threshold: float | None = None,
        shares: Any = 1,
        balance: float = 0,
    ) -> None:
        self.estimator, self.positive, self.threshold = estimator, positive, threshold
        self.shares, self.balance = shares, balance

    @property
    def classes_(self) -> Any:
        return self.estimator.classes_

    def predict_proba(self, X: Any) -> Any:
        return self.estimator.predict_proba(X)

    def predict(self, X: Any) -> Any:
        if self.threshold is None:
            return self.classes_[balanced_by(self.predict_proba(X), self.shares, self.balance)]
        return self.classes_[decided_by(self.predict_proba(X), self.positive, self.threshold)]


@dataclass(frozen=True)
class Scale:
    """How a quantity is shown to a model, and how that model's outputs become answers."""

    # If there is one, the model sees the logarithm of the quantity plus this.
    offset: float | None = None
    # The highest output that the training rows call for.
    top: float = math.inf
    # What makes the output a mean, or a median, of the quantity itself.
    shift: float = 0
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def forward(self, quantities: Any) -> Any:
        return quantities if self.offset is None else np.log(quantities + self.offset)

    def back(self, outputs: Any) -> Any:
        values = np.asarray(outputs, dtype=np.float64) + self.shift
        if self.offset is not None:
            # Past the top it goes on in a straight line, which follows a trend and cannot explode.
            within = np.minimum(values, self.top)
            values = np.exp(within) * (1 + values - within) - self.offset
        return np.clip(values, *self.bounds)


class Quantities(RegressorMixin, _Trained):  # type: ignore[misc]
    def __init__(self, estimator: Any, scale: Scale) -> None:
        self.estimator, self.scale = estimator, scale

    def predict(self, X: Any) -> Any:
        return self.scale.back(self.estimator.predict(X))


class Mean:
    """A weighted mean of fitted models, which all take the columns that `RawRows` gives.

    `labels` is empty for regression. With `coded`, the models' classes are positions among the labels.
    `sharpness` is a power of the probabilities: one over their temperature.
    """

    def __init__(
        self,
        models: Sequence[Any],
        weights: Sequence[float],
        labels: Any,
        *,
        coded: bool,
        sharpness: float = 1,
    ) -> None:
        self.models, self.weights = models, np.divide(weights, sum(weights))
        self.labels, self.coded, self.sharpness = labels, coded, sharpness

    def outputs(self, cells: Any) -> Any:
        """A column of quantities, or the logarithm of each class's probability."""
        total = np.zeros((len(cells), len(self.labels) or 1))
        for model, weight in zip(self.models, self.weights, strict=True):
            if len(self.labels):
                # A rare class may have been missing from a model's rows.
                places = model.classes_ if self.coded else np.searchsorted(self.labels, model.classes_)
                total[:, places] += weight * model.predict_proba(cells)
            else:
                total[:, 0] += weight * model.predict(cells)
        return self.sharpness * np.log(np.maximum(total, 1e-300)) if len(self.labels) else total

    def estimator(self) -> Any:
        return Classifier(self, self.labels) if len(self.labels) else Regressor(self, 0.0, 1.0)
