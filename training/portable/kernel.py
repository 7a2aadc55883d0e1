"""Lets one kernel width suit tables of any number of columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


class UnitSpread(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scales all columns alike, so that a row's squared distance from the centre is 1 on average."""

    def fit(self, X: Any, y: Any = None) -> UnitSpread:
        self.spread_ = float(np.sqrt(np.var(X, axis=0).sum())) or 1.0
        return self

    def transform(self, X: Any) -> Any:
        return X / self.spread_
