"""A seeded, paired bootstrap of the difference between two models' scores, resampling whole groups.

Every metric is a function of sums over rows. So groups are dealt into at most 400 buckets, and a resample
is a row of weights on the buckets' sums. Its cost does not grow with the holdout.
"""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from retrainer.core.evaluation.holdout import Array, Holdout, Predictions
from retrainer.training.catalog.metrics import BY_TASK, GOALS, NEED_PROBABILITIES

RESAMPLES = 2000
_BUCKETS = 400
# For the resamples only, scores are ranked in this many steps.
_STEPS = 100
_LEAST_PROBABILITY = 1e-15


def point_score(metric: str, holdout: Holdout, answers: Predictions) -> float:
    """As `training.fit.validation.score` gives it. NaN where it is undefined."""
    return float(
        _scores(metric, holdout, answers, np.zeros(len(holdout.truth), dtype=np.int64), np.ones((1, 1)))[0]
    )


def all_scores(holdout: Holdout, answers: Predictions) -> dict[str, float]:
    metrics = BY_TASK["classification" if holdout.classes else "regression"]
    possible = [
        name for name in metrics if name not in NEED_PROBABILITIES or answers.probabilities is not None
    ]
    return {name: score for name in possible if np.isfinite(score := point_score(name, holdout, answers))}


def confidence_margins(
    metric: str, holdout: Holdout, challenger: Predictions, rival: Predictions, risk: float
) -> tuple[float, float]:
    """How far below and above the measured gain the true one may lie, each with a chance of `risk` beyond."""
    groups = np.unique(holdout.groups, return_inverse=True)[1]
    count = min(int(groups.max()) + 1, _BUCKETS)
    ours, theirs = (
        _scores(metric, holdout, each, groups % count, _weights(count)) for each in (challenger, rival)
    )
    gains = (ours - theirs) * (1 if GOALS[metric] == "maximize" else -1)
    # The first row of weights is the holdout itself.
    errors = (gains[1:] - gains[0])[np.isfinite(gains[1:] - gains[0])]
    if count < 3 or len(errors) < 0.95 * RESAMPLES:
        return np.inf, np.inf
    low, high = np.quantile(errors, [risk, 1 - risk])
    # With few groups, percentiles alone are too narrow.
    student = stdtrit(count - 1, 1 - risk) * errors.std() * np.sqrt(count / (count - 1))
    return float(max(-low, student)), float(max(high, student))


def beats_chance(metric: str, holdout: Holdout, answers: Predictions, risk: float) -> bool:
    """A permutation test on one row of each group. It holds on the few rows where a bootstrap does not."""
    rows, random = np.unique(holdout.groups, return_index=True)[1][:2000], np.random.RandomState(0)
    holdout, answers = holdout.at(rows), answers.at(rows)
    sign = 1 if GOALS[metric] == "maximize" else -1
    shuffled = [point_score(metric, holdout, answers.at(random.permutation(len(rows)))) for _ in range(399)]
    return bool(
        1 + np.sum(~(sign * np.array(shuffled) < sign * point_score(metric, holdout, answers) - 1e-12))
        <= risk * 400
    )


@lru_cache(maxsize=4)
def _weights(count: int) -> Array:
    drawn = np.random.RandomState(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), drawn])


def _scores(metric: str, holdout: Holdout, answers: Predictions, buckets: Array, weights: Array) -> Array:
    """The metric under each row of weights."""
    truth, predicted, classes = holdout.truth, answers.predicted, len(holdout.classes)

    def sums(values: Array | None, kinds: Array | int = 0, width: int = 1) -> Array:
        """For each resample and kind, the sum of the values, or the count of rows."""
        table = np.bincount(buckets * width + kinds, values, weights.shape[1] * width)
        return np.asarray(weights @ table.reshape(-1, width))

    def mean(values: Array) -> Array:
        return np.asarray((sums(values) / sums(None))[:, 0])

    def area(label: int) -> Array:
        assert answers.probabilities is not None
        probabilities = answers.probabilities[:, label]
        if len(weights) == 1:
            steps = np.unique(probabilities, return_inverse=True)[1]
        else:
            steps = np.searchsorted(np.sort(probabilities), probabilities) * _STEPS // len(probabilities)
        yes, no = (sums(side, steps, int(steps.max()) + 1) for side in (truth == label, truth != label))
        return np.asarray(
            (yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1) / (yes.sum(axis=1) * no.sum(axis=1))
        )

    def averaged(by_class: Array) -> Array:
        known = np.isfinite(by_class)
        return np.asarray(np.where(known, by_class, 0).sum(axis=1) / known.sum(axis=1))

    with np.errstate(all="ignore"):
        if metric == "rmse":
            return np.asarray(np.sqrt(mean((predicted - truth) ** 2)))
        if metric == "mae":
            return mean(abs(predicted - truth))
        if metric == "r2":
            centred = truth - truth.mean()
            return np.asarray(1 - mean((predicted - truth) ** 2) / (mean(centred**2) - mean(centred) ** 2))
        if metric == "accuracy":
            return mean(predicted == truth)
        if metric == "log_loss":
            assert answers.probabilities is not None
            return mean(
                -np.log(np.clip(answers.probabilities[np.arange(len(truth)), truth], _LEAST_PROBABILITY, 1))
            )
        present = np.unique(truth)
        counted = present[-1:] if len(present) == 2 else present
        if metric == "roc_auc":
            return averaged(np.column_stack([area(label) for label in counted]))
        right, actual = sums(predicted == truth, truth, classes), sums(None, truth, classes)
        if metric == "balanced_accuracy":
            return averaged((right / actual)[:, present])
        return averaged((2 * right / (actual + sums(None, predicted, classes)))[:, counted])
