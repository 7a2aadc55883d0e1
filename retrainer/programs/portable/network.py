"""A trained network as plain arrays, so that it scores on any CPU with no framework installed."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

_PIECES = 8
_CLIP = 3
_ROWS_AT_ONCE = 8192


class ScaledNumbers(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives each number as a scaled value, as ramps between its quantiles, and as a flag if it can be blank.

    The ramps let a network learn thresholds as a tree does. Everything is bounded, whatever the outlier.
    """

    def __init__(self, ramps: bool = True) -> None:
        self.ramps = ramps

    def fit(self, X: Any, y: Any = None) -> ScaledNumbers:
        self.columns_ = []
        for column in np.asarray(X, dtype=np.float64).T:
            blank = np.isnan(column)
            known = np.zeros(1) if blank.all() else column[~blank]
            low, middle, high = np.quantile(known, [0.05, 0.5, 0.95])
            edges = np.unique(np.quantile(known, np.linspace(0, 1, _PIECES + 1), method="nearest"))
            scale = (high - low) / 3 or known.std() or 1.0
            self.columns_.append(
                (middle, scale, edges if len(edges) > 2 and self.ramps else edges[:1], blank.any())
            )
        return self

    def transform(self, X: Any) -> Any:
        parts = []
        columns = np.asarray(X, dtype=np.float64).T
        for column, (middle, scale, edges, flagged) in zip(columns, self.columns_, strict=True):
            blank = np.isnan(column)[:, None]
            filled = np.where(blank, middle, column[:, None])
            with np.errstate(over="ignore"):
                scaled = np.clip((filled - middle) / scale, -1e9, 1e9)
                ramps = np.clip((filled - edges[:-1]) / np.diff(edges), 0, 1) - 0.5
            bounded = scaled / np.sqrt(1 + (scaled / _CLIP) ** 2)
            parts.append(np.hstack([bounded, ramps, *([blank] if flagged else [])], dtype=np.float32))
        return np.hstack(parts)


class Network:
    """`weights` holds one table for all the embeddings, then each layer's matrix (in by out) and bias.

    A category's row in the table is its code plus its column's offset. The code of an unseen one is -1.
    """

    def __init__(self, offsets: Any, weights: list[Any]) -> None:
        self.offsets, self.weights = offsets, weights

    def split(self, features: Any) -> tuple[Any, Any]:
        """The rows of the table, and the numbers."""
        count = len(self.offsets)
        return features[:, :count].astype(np.int64) + self.offsets, features[:, count:]

    def outputs(self, features: Any) -> Any:
        starts = range(0, len(features), _ROWS_AT_ONCE)
        return np.concatenate([self._forward(features[start : start + _ROWS_AT_ONCE]) for start in starts])

    def _forward(self, features: Any) -> Any:
        table, *layers = self.weights
        codes, numbers = self.split(features)
        # In 32 bits, a row's answer would depend visibly on the size of its batch.
        values = np.hstack([table[codes].reshape(len(codes), -1), numbers], dtype=np.float64)
        for index in range(0, len(layers), 2):
            values = (np.maximum(values, 0) if index else values) @ layers[index] + layers[index + 1]
        return values
