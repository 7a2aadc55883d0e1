"""A score as skill: 0 for the best constant prediction of the same rows, and 1 for a perfect model."""

import math

from retrainer.core.evaluation.bootstrap import point_score
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.training.catalog.metrics import Metric


def skill(metric: Metric, holdout: Holdout, score: float, lenience: float = 0) -> float:
    """With `lenience`, as if the score were that much better. NaN if a constant is perfect on these rows."""
    return skill_over(
        metric, point_score(metric.name, holdout, constant_for(holdout, metric)), score, lenience
    )


def skill_over(metric: Metric, chance: float, score: float, lenience: float = 0) -> float:
    """`chance` is the constant's score."""
    # So that it is R² for RMSE.
    power = 2 if metric.task == "regression" and metric.goal == "minimize" else 1
    return skill_between(chance, int(metric.goal == "maximize"), score, lenience, power)


def skill_between(chance: float, perfect: float, score: float, lenience: float = 0, power: int = 1) -> float:
    if chance == perfect:
        return math.nan
    return 1 - (max(0, abs(perfect - score) - lenience) / abs(perfect - chance)) ** power


def constant_for(holdout: Holdout, metric: Metric | None = None) -> Predictions:
    rows = holdout.beside(Predictions(holdout.truth)).with_best_constant(metric)
    return Predictions(rows.predicted, rows.probabilities)
