"""Ratios, products and differences of the most telling numbers, which trees can only approach in steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

_ROWS = 5000


class Ratios(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """For each pair among `columns` of the numbers. `y` is a frame with the `target`."""

    def __init__(self, columns: int, classifies: bool) -> None:
        self.columns, self.classifies = columns, classifies

    def fit(self, X: Any, y: Any) -> Ratios:
        rows = np.random.RandomState(0).permutation(len(X))[:_ROWS]
        numbers = np.asarray(X, dtype=np.float64)[rows]
        forest = (ExtraTreesClassifier if self.classifies else ExtraTreesRegressor)(
            10, min_samples_leaf=10, max_features=0.5, random_state=0
        )
        merits = forest.fit(np.nan_to_num(numbers), y["target"].to_numpy()[rows]).feature_importances_
        # A flag has no ratio, and boosting refuses a column that is all blank.
        able = (
            place for place in np.argsort(-merits, kind="stable") if len(np.unique(numbers[:, place])) > 3
        )
        best = np.array([*able][: self.columns], dtype=int)
        self.pairs_ = best[np.array(np.triu_indices(len(best), 1))]
        self.filled_ = ~np.isnan(self._combined(numbers)).all(axis=0)
        return self

    def transform(self, X: Any) -> Any:
        return self._combined(np.asarray(X, dtype=np.float64))[:, self.filled_]

    def _combined(self, numbers: Any) -> Any:
        one, other = (numbers[:, each] for each in self.pairs_)
        with np.errstate(all="ignore"):
            found = np.hstack([one / other, one * other, one - other])
        return np.where(np.isfinite(found), found, np.nan)
