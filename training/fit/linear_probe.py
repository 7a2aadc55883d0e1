"""Fits a last layer to a pretrained network's features, in closed form, so that a retrain takes seconds.

For a quantity it is ridge regression. For classes it is the mean of that and of linear discriminant analysis,
each at its own temperature: ridge is better on a few broad classes, and the other on many narrow ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.optimize import minimize_scalar
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ...portable import portable
from .encoders import one_hot, with_target_encodings
from .learner import Matrix, mean_loss
from .training import Training

# What is added to each feature's variance, as a share of their mean variance.
SHRINKAGES = (0.03, 0.1, 0.3, 1, 4, 20)
_ROWS_AT_ONCE = 4096


class Probe:
    """The steps of a model around its backbone, fitted to the chosen rows, and those rows' features."""

    def __init__(self, training: Training, backbone: Any, chosen: Matrix) -> None:
        rows, half_life = training.rows, training.settings["half_life"]
        self._raw, self._labels = rows.raw_rows(chosen).fit(rows.frame), rows.targets[0]
        kinds, own = self._raw.output_kinds(), "image" if backbone.takes_images else "free_text"
        self.places = [place for place, kind in enumerate(kinds) if kind == own]
        others = ["unused" if kind == own else kind for kind in kinds]
        self.encoder = with_target_encodings(
            one_hot(others, scale=True, ranks=True), others, rows.task, StandardScaler()
        )
        self.encoder.transformers.insert(
            0, ("pretrained", make_pipeline(backbone, portable("backbone").Standardised()), self.places)
        )
        self.classes, self._centre, self._scale = len(self._labels), 0.0, 1.0
        self.targets = rows.targets[1]
        if not self.classes:
            self._centre, self._scale = self.targets[chosen].mean(), self.targets[chosen].std() or 1.0
            self.targets = (self.targets - self._centre) / self._scale
        self.cells, self.chosen = rows.cells(chosen), chosen
        # All at once, so that the backbone remembers them all.
        self.width = backbone.transform(self.cells[self.places]).shape[1]
        self.features = rows.encoded(self.encoder, chosen, self.targets[chosen], half_life)
        self.held = self.encoder.transform(self.cells[~chosen]) if not chosen.all() else self.features[:0]
        self.weights = rows.fitting_weights(chosen, half_life)

    def heads(self, shrinkages: Sequence[float], *, discriminant: bool) -> list[Any]:
        """By ridge regression, on a quantity or on each class's indicator, unless it is `discriminant`."""
        covariance, means, priors, towards = self._moments
        centre = priors @ means
        if self.classes and not discriminant:
            towards = (means - centre).T * priors
            covariance = covariance + towards @ (means - centre)
        usual, heads = max(covariance.diagonal()[: self.width].mean(), 0.01), []
        for shrinkage in shrinkages:
            # A column beside the picture would else count as one of its hundreds of features.
            added = np.where(
                np.arange(len(covariance)) < self.width, shrinkage * usual, 5 / len(self.features)
            )
            factor = linalg.cho_factor(covariance + np.diag(added), overwrite_a=True, check_finite=False)
            if self.classes and discriminant:
                weights = linalg.cho_solve(factor, means.T)
                bias = -(means * weights.T).sum(axis=1) / 2
            else:
                weights = linalg.cho_solve(factor, towards)
                mean = priors if self.classes else np.average(self.targets[self.chosen], weights=self.weights)
                bias = mean - centre @ weights
            heads.append(portable("backbone").Linear(weights, bias))
        return heads

    @cached_property
    def _moments(self) -> tuple[Matrix, Matrix, Matrix, Matrix]:
        """The covariance within classes, their means and shares, and the covariance with a quantity."""
        features, targets, count = self.features, self.targets[self.chosen], len(self.features)
        shares = np.full(count, 1 / count) if self.weights is None else self.weights / self.weights.sum()
        groups = targets if self.classes else np.zeros(count, int)
        members = sparse.csr_array((shares, (groups, np.arange(count))), (self.classes or 1, count))
        priors = members.sum(axis=1)
        means = (members @ features) / np.maximum(priors, 1e-300)[:, None]
        covariance, towards = np.zeros((features.shape[1],) * 2), np.zeros((features.shape[1], 1))
        for start in range(0, count, _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            spread = (features[some] - means[groups[some]]) * (roots := np.sqrt(shares[some])[:, None])
            covariance += spread.T @ spread
            towards += spread.T @ (targets[some, None] * roots)
        return covariance, means, priors, towards

    def log_priors(self) -> Matrix:
        if not self.classes:
            return np.zeros(1)
        counts = np.bincount(self.targets[self.chosen], self.weights, self.classes) + 0.5
        return np.asarray(np.log(counts / counts.sum()))

    def last_step(self, core: Any) -> Any:
        layer = portable("output_layer")
        return (
            layer.Classifier(core, self._labels)
            if self.classes
            else layer.Regressor(core, self._centre, self._scale)
        )

    def model(self, head: Any) -> Any:
        return Pipeline([("rows", self._raw), ("encode", self.encoder), ("model", self.last_step(head))])

    def own_cells(self, rows: Matrix) -> pd.DataFrame:
        """What the backbone takes of these rows."""
        return self.cells.loc[rows, self.places]


def sharpness(
    logits: Matrix, targets: Matrix, weights: Matrix | None, offsets: Any = 0, doubt: float | None = None
) -> float:
    """What to multiply them by for the least log loss: one over their temperature.

    Labels are taken to be wrong with the chance `doubt`, or a few right rows would mean certainty.
    """
    doubt = 1 / (len(targets) + 2) if doubt is None else doubt
    gaps = logits[np.arange(len(targets)), targets] - logits.mean(axis=1)

    def loss(power: float) -> float:
        scaled = logits * np.exp(power) + offsets
        hedge = doubt * np.exp(power) * np.average(gaps, weights=weights)
        return float(mean_loss(scaled, targets, logits.shape[1], weights) + hedge)

    return float(np.exp(minimize_scalar(loss, bounds=(-12, 6), method="bounded").x))


def blended(heads: Sequence[Any], factors: Sequence[float], offsets: Any = 0) -> Any:
    """One head that gives the sum of their outputs, each times its factor."""
    weights, bias = (
        sum(getattr(head, part) * factor for head, factor in zip(heads, factors, strict=True))
        for part in ("weights", "bias")
    )
    return portable("backbone").Linear(weights, bias + offsets)
