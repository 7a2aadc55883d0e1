"""A weighted mean of fitted models, which all take the columns that `RawRows` gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .output_layer import Classifier, Regressor


class Mean:
    """`labels` is empty for regression. With `coded`, the models' classes are positions among the labels."""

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
