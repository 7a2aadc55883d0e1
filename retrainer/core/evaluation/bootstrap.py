"""A seeded, paired bootstrap of the difference between two models' scores, resampling whole groups.

Every metric is a function of sums over rows. So groups are dealt into at most 400 buckets, and a resample
is a row of weights on the buckets' sums. Its cost does not grow with the holdout.
"""

import numpy as np
from scipy.special import stdtrit

from retrainer.core.evaluation.holdout import Holdout, Predictions


def point_score(metric: str, holdout: Holdout, predictions: Predictions) -> float:
    """The metric on the holdout itself. NaN where it is undefined."""
    return float(holdout.beside(predictions).scores(holdout.metric(metric))[0])


def all_scores(holdout: Holdout, predictions: Predictions) -> dict[str, float]:
    """Every metric that these predictions allow."""
    return holdout.beside(predictions).all_scores()


def confidence_margins(
    metric: str, holdout: Holdout, challenger: Predictions, rival: Predictions, risk: float
) -> tuple[float, float]:
    """How far below and above the measured gain the true one may lie, each with a chance of `risk` beyond."""
    used, rows = (
        holdout.metric(metric),
        [holdout.beside(each).resampled(holdout.groups) for each in (challenger, rival)],
    )
    count = rows[0].weights.shape[1]
    gains = (rows[0].scores(used) - rows[1].scores(used)) * (1 if used.goal == "maximize" else -1)
    # The first row of weights is the holdout itself.
    errors = (gains[1:] - gains[0])[np.isfinite(gains[1:] - gains[0])]
    if count < 3 or len(errors) < 0.95 * max(1, len(gains) - 1):
        return np.inf, np.inf
    low, high = np.quantile(errors, [risk, 1 - risk])
    # With few groups, percentiles alone are too narrow.
    student = stdtrit(count - 1, 1 - risk) * errors.std() * np.sqrt(count / (count - 1))
    return float(max(-low, student)), float(max(high, student))


def beats_chance(metric: str, holdout: Holdout, predictions: Predictions, risk: float) -> bool:
    """A permutation test on one row of each group. It holds on the few rows where a bootstrap does not."""
    rows, random = np.unique(holdout.groups, return_index=True)[1][:2000], np.random.RandomState(0)
    holdout, predictions = holdout.at(rows), predictions.at(rows)
    sign = 1 if holdout.metric(metric).goal == "maximize" else -1
    shuffled = [
        point_score(metric, holdout, predictions.at(random.permutation(len(rows)))) for _ in range(399)
    ]
    return bool(
        1 + np.sum(~(sign * np.array(shuffled) < sign * point_score(metric, holdout, predictions) - 1e-12))
        <= risk * 400
    )
