"""A score as skill: 0 for the best constant prediction of the same rows, and 1 for a perfect model."""

import math

from retrainer.core.evaluation.bootstrap import point_score
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.training.catalog.metrics import Metric
from retrainer.training.catalog.weighted_rows import WeightedRows


def skill(metric: Metric, holdout: Holdout, score: float, lenience: float = 0) -> float:
    """With `lenience`, as if the score were that much better. NaN if a constant is perfect on these rows."""
    return skill_over(metric, point_score(metric.name, holdout, constant_for(holdout)), score, lenience)


def skill_over(metric: Metric, chance: float, score: float, lenience: float = 0) -> float:
    """`chance` is the constant's score."""
    if chance == (perfect := int(metric.goal == "maximize")):
        return math.nan
    shortfall = max(0, abs(perfect - score) - lenience) / abs(perfect - chance)
    # So that it is R² for RMSE.
    return 1 - shortfall ** (2 if metric.task == "regression" and metric.goal == "minimize" else 1)


def constant_for(holdout: Holdout) -> Predictions:
    rows = WeightedRows(holdout.truth, holdout.truth, None, len(holdout.classes)).with_best_constant()
    return Predictions(rows.predicted, rows.probabilities)
