"""Turns the outputs of an iterative trainer's model into labels, probabilities or quantities."""

from __future__ import annotations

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
