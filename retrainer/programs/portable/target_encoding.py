"""Turns a column into what it says of the target, out of fold.

scikit-learn's `TargetEncoder` takes neither weights nor groups. Without groups, a value that belongs to one
customer would be encoded with that customer's own label.
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge

from .encoders import OneHot
from .text import TermWeights, shortened


class _OutOfFold(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`y` is the target, or a frame of `target` and any of `weight` and `group`, which is a whole number."""

    folds: int
    # With more classes, each gets a random code of this length. A column for each would make time grow as
    # the square of their number.
    most_outputs: int

    def __init__(self, classifies: bool) -> None:
        self.classifies = classifies

    def fit(self, X: Any, y: Any) -> _OutOfFold:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> Any:
        known = y if isinstance(y, pd.DataFrame) else pd.DataFrame({"target": np.asarray(y)})
        targets = known["target"].to_numpy().reshape(-1, 1)
        if self.classifies:
            classes = np.unique(targets)
            if len(classes) > self.most_outputs:
                codes = np.random.RandomState(0).choice([-1, 1], (len(classes), self.most_outputs))
                targets = codes[np.searchsorted(classes, targets[:, 0])]
            else:
                targets = targets == (classes[1:] if len(classes) == 2 else classes)
        targets, weights = targets.astype(np.float64), np.asarray(known.get("weight", np.ones(len(known))))
        # They then add up to the number of equal rows that are as good as these.
        weights = weights * weights.sum() / (weights @ weights)
        self.terms_ = self._terms()
        terms = self.terms_.fit_transform(X)
        self.model_ = self._model().fit(terms, targets, weights)
        scores = np.tile(np.average(targets, 0, weights), (len(targets), 1))
        folds = np.asarray(known["group"] if "group" in known else self._groups(X)) % self.folds
        for held in (folds == fold for fold in np.unique(folds)):
            if np.count_nonzero(weights[~held]) > 1:
                model = self._model().fit(terms[~held], targets[~held], weights[~held])
                scores[held] = model.predict(terms[held]).reshape(held.sum(), -1)
        return self._outputs(scores, X)

    def transform(self, X: Any) -> Any:
        return self._outputs(self.model_.predict(self.terms_.transform(X)), X)

    def _terms(self) -> Any:
        raise NotImplementedError

    def _model(self) -> Any:
        raise NotImplementedError

    def _groups(self, X: Any) -> Any:
        return np.random.RandomState(0).permutation(len(X))

    def _outputs(self, scores: Any, X: Any) -> Any:
        return scores


class TextScores(_OutOfFold):
    """What a linear model makes of a column of free text, and the text's length."""

    folds, most_outputs = 5, 100

    def _terms(self) -> Any:
        return TermWeights()

    def _model(self) -> Any:
        return Ridge(alpha=2, solver="sparse_cg", tol=1e-2)

    def _groups(self, X: Any) -> Any:
        """Copies of a text stay together. A blank says nothing of its row, so blanks need not."""
        return [zlib.crc32(text.encode()) if text else row for row, text in enumerate(shortened(X))]

    def _outputs(self, scores: Any, X: Any) -> Any:
        return np.column_stack([scores, [len(text) for text in shortened(X)]])


class TargetMeans(_OutOfFold):
    """The target's mean for each value of one column. An unseen value gets the mean of all."""

    folds, most_outputs = 10, 24

    def _terms(self) -> Any:
        return OneHot(handle_unknown="ignore")

    def _model(self) -> Any:
        return _ShrunkMeans()


class _ShrunkMeans:
    """Empirical Bayes: a value's mean counts by its rows, and by how far the values differ beyond chance."""

    def fit(self, indicators: Any, targets: Any, weights: Any) -> _ShrunkMeans:
        self.mean = np.average(targets, 0, weights)
        offsets, counts = targets - self.mean, (indicators.T @ weights)[:, None]
        sums = indicators.T @ (weights[:, None] * offsets)
        means = sums / np.maximum(counts, 1e-12)
        # One-way analysis of variance, in which a value that has less than one row counts in part.
        rows, values = weights.sum(), np.minimum(counts, 1).sum()
        total, between = weights @ offsets**2, (sums * means).sum(axis=0)
        noise = (total - between + total / rows) / (rows - values + 1)
        signal = (between - (values - 1) * noise) / rows
        self.effects = sums / (counts + np.clip(noise / np.maximum(signal, 1e-300), 0.01, 100))
        return self

    def predict(self, indicators: Any) -> Any:
        return self.mean + indicators @ self.effects
