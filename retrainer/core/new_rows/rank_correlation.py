"""How well predictions rank labels: from 1 for perfectly, through 0 for not at all, to -1 for backwards.

For numbers that is Spearman's correlation. For classes it is Somers' D, which is twice the ROC AUC less 1.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from retrainer.core.gate.holdout import Array
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.new_rows.batch import Scored

_MOST_CLASSES = 10


@dataclass(frozen=True)
class RankCorrelation:
    value: float
    standard_error: float


def rank_correlation(scored: Scored) -> RankCorrelation | None:
    """None where there are too few rows, or only one label. The rows must be in order of time."""
    total = len(scored.truth)
    if total < THRESHOLDS.min_rows or np.ptp(scored.truth) == 0:
        return None
    values, errors, weights = [], [], []
    for truth, scores in _pairs(scored):
        truth, ranks = _ranks(truth), _ranks(scores)
        if scored.holdout.classes:
            positive = truth > truth.mean()
            values.append(2 * (ranks[positive].mean() - ranks[~positive].mean()))
            variance = total / (3 * positive.sum() * (~positive).sum())
            weights.append(positive.sum())
        else:
            values.append(_correlation(truth, ranks))
            variance = 1 / total
            weights.append(1)
        # Neighbours in time are alike, so they count as fewer rows. This is Bartlett's correction.
        alike = min(0.99, max(0, _correlation(truth[1:], truth[:-1]) * _correlation(ranks[1:], ranks[:-1])))
        errors.append(math.sqrt(variance * (1 + alike) / (1 - alike)))
    value = float(np.average(values, weights=weights))
    error = np.average(errors, weights=weights) / math.sqrt(max(1, len(errors) - 1))
    # A high correlation varies less. A negative one is not trusted so: one row of a rare class can give -1.
    return RankCorrelation(value, float(error * math.sqrt(max(0.1, 1 - max(0, value) ** 2))))


def expected_on(scored: Scored, reference: Scored, usual: float) -> float:
    """The correlation that these rows should have, if it is `usual` on the reference rows.

    Rows with much the same prediction are harder to rank. This is Thorndike's correction for that.
    """
    spreads = np.zeros(2)
    for ours, theirs in zip(_scores(scored).T, _scores(reference).T, strict=True):
        if scored.holdout.classes:
            spreads += ours.var(), theirs.var()
        else:
            spreads += [np.searchsorted(np.sort(theirs), each).var() for each in (ours, theirs)]
    ratio = min(1, spreads[0] / spreads[1]) if spreads[1] else 0
    return float(usual * math.sqrt(ratio / (1 - min(usual, 0.99) ** 2 * (1 - ratio))))


def _scores(scored: Scored) -> Array:
    """A column for each class, or one for a quantity."""
    predictions, classes = scored.predictions, len(scored.holdout.classes)
    if predictions.probabilities is not None:
        return predictions.probabilities
    predicted = predictions.predicted[:, None]
    return np.asarray(predicted == np.arange(classes), dtype=float) if classes else np.nan_to_num(predicted)


def _pairs(scored: Scored) -> list[tuple[Array, Array]]:
    scores = _scores(scored)
    if not scored.holdout.classes:
        return [(scored.truth, scores[:, 0])]
    commonest = pd.Series(scored.truth).value_counts().index[:_MOST_CLASSES]
    return [(scored.truth == label, scores[:, label]) for label in commonest]


def _ranks(values: Array) -> Array:
    return pd.Series(values).rank(pct=True).to_numpy()


def _correlation(one: Array, other: Array) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else 0
