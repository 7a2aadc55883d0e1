"""A score as skill: 0 for the best constant prediction of the same rows, and 1 for a perfect model."""

import math

import numpy as np

from retrainer.core.evaluation.bootstrap import point_score
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.training.catalog.metrics import Metric


def skill(metric: Metric, holdout: Holdout, score: float, lenience: float = 0) -> float:
    """With `lenience`, as if the score were that much better. NaN if a constant is perfect on these rows."""
    chance, perfect = point_score(metric.name, holdout, constant_for(holdout)), int(metric.goal == "maximize")
    if chance == perfect:
        return math.nan
    shortfall = max(0, abs(perfect - score) - lenience) / abs(perfect - chance)
    # So that it is R² for RMSE.
    return 1 - shortfall ** (2 if metric.task == "regression" and metric.goal == "minimize" else 1)


def constant_for(holdout: Holdout) -> Predictions:
    truth, classes = holdout.truth, len(holdout.classes)
    if not classes:
        return Predictions(np.full(len(truth), truth.mean()))
    shares = np.bincount(truth, minlength=classes) / len(truth)
    return Predictions(np.full(len(truth), shares.argmax()), np.tile(shares, (len(truth), 1)))
