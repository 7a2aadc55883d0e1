"""Chooses the probability from which a row is called positive, and puts it inside the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from ..common.errors import InputError
from .learner import Matrix

_LEAST = 1e-9
# Enough to keep the slope finite where the classes separate.
_REGULARISATION = 100.0


def best_threshold(
    actual: Matrix, rated: Matrix, weights: Matrix | None, metric: str, costs: Sequence[float] | None
) -> float | None:
    """`actual` says which validation rows are positive, and `rated` how likely the model thinks each is.

    The cut that does best on the labels themselves is mostly luck. So Platt scaling gives each row its real
    chance of being positive, and the cut is the one that does best in expectation. None for one class.
    """
    weights = np.ones(len(actual)) if weights is None else weights
    if not (weights[actual].sum() > 0 < weights[~actual].sum()):
        return None
    odds = logit(np.clip(rated, _LEAST, 1 - _LEAST))[:, None]
    chance = LogisticRegression(C=_REGULARISATION).fit(odds, actual, weights).predict_proba(odds)[:, 1]
    yes, no = weights * chance, weights * (1 - chance)
    alarms, recall, cuts = roc_curve(
        np.repeat([True, False], len(rated)),
        np.tile(rated, 2),
        sample_weight=np.concatenate([yes, no]),
        drop_intermediate=False,
    )
    found, missed, false = recall * yes.sum(), (1 - recall) * yes.sum(), alarms * no.sum()
    if metric == "cost":
        assert costs is not None
        merit = -costs[0] * missed - costs[1] * false
    else:
        merit = 2 * found / (2 * found + missed + false) if metric == "f1" else recall - alarms
    # Halfway to the next row, which matters where the classes lie far apart.
    edges = np.concatenate([[1], cuts[1:], [0]])
    return float(edges[(best := int(merit.argmax())) : best + 2].mean())


def with_threshold(model: Any, threshold: float, positive: Any) -> Any:
    """The fitted pipeline, whose last step now decides by the threshold. Its probabilities are the same."""
    try:
        from sklearn.frozen import FrozenEstimator
        from sklearn.model_selection import FixedThresholdClassifier
    except ImportError:
        raise InputError(
            "A threshold needs scikit-learn 1.6 or newer.", "Raise it, or set promote.threshold to 0.5."
        ) from None
    name, last = model.steps[-1]
    deciding = FixedThresholdClassifier(
        FrozenEstimator(last), threshold=threshold, pos_label=positive, response_method="predict_proba"
    )
    # A frozen estimator learns nothing from these rows.
    model.steps[-1] = name, deciding.fit(np.zeros((2, 1)), last.classes_)
    return model
