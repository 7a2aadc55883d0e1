"""Turns a model's outputs into labels, probabilities or quantities, and takes the mean of several models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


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


class Mean:
    """A weighted mean of fitted models, which all take the columns that `RawRows` gives.

    `labels` is empty for regression. With `coded`, the models' classes are positions among the labels.
    """

    def __init__(self, models: Sequence[Any], weights: Sequence[float], labels: Any, *, coded: bool) -> None:
        self.models, self.weights, self.labels, self.coded = (
            models,
            np.divide(weights, sum(weights)),
            labels,
            coded,
        )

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
        return np.log(np.maximum(total, 1e-300)) if len(self.labels) else total

    def estimator(self) -> Any:
        return Classifier(self, self.labels) if len(self.labels) else Regressor(self, 0.0, 1.0)
