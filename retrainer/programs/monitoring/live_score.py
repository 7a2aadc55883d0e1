"""A model's score on rows that it has never seen, with how far that could be off."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..metrics.bootstrap import bootstrap
from ..metrics.table import Metric, usable_metric
from ..metrics.weighted_rows import WeightedRows


def live_score(rows: WeightedRows, metric: Metric) -> dict[str, Any] | None:
    """None where the metric is undefined, as AUC is for one class.

    `low` and `high` are a 95% bootstrap interval. `chance` is the score of the best constant prediction, and
    `error` the standard error of the lead over that constant.
    """
    metric = usable_metric(metric, rows.probabilities)
    constant = rows.with_best_constant(metric)
    score, chance = (float(each.scores(metric)[0]) for each in (rows, constant))
    if not np.isfinite(score):
        return None
    found = {"metric": metric.name, "score": score, "rows": len(rows.truth)}
    if metric.is_own:
        perfect = float(rows.perfect().scores(metric)[0])
        found |= {"goal": metric.goal, "perfect": perfect if np.isfinite(perfect) else None}
    # At random, since rows have a rhythm, such as that of the hours of a day.
    if (
        spread := bootstrap(metric, rows, constant, np.random.RandomState(0).permutation(len(rows.truth)))
    ) is None:
        return found
    low, high = score + np.quantile(spread.score_errors, [0.025, 0.975])
    return found | {"low": low, "high": high, "chance": chance, "error": spread.standard_error}
