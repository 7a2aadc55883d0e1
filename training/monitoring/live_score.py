"""A model's score on the rows that it served, with how far that could be off."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..catalog.metrics import FALLBACK_METRIC, Metric, metric_named
from ..catalog.weighted_rows import BUCKETS, WeightedRows, bootstrap_weights


def live_score(rows: WeightedRows, metric: Metric) -> dict[str, Any] | None:
    """None where the metric is undefined, as AUC is for one class.

    `low` and `high` are a 95% bootstrap interval. `chance` is the score of the best constant prediction, and
    `error` the standard error of the lead over that constant.
    """
    if rows.probabilities is None and metric.needs_probabilities:
        metric = metric_named(FALLBACK_METRIC)
    constant, count = rows.with_best_constant(metric), min(len(rows.truth), BUCKETS)
    score, chance = (float(each.scores(metric)[0]) for each in (rows, constant))
    if not np.isfinite(score):
        return None
    # At random, since served rows have a rhythm, such as that of the hours of a day.
    buckets = np.random.RandomState(0).permutation(len(rows.truth)) % count
    ours, theirs = (
        replace(each, buckets=buckets, weights=bootstrap_weights(count)).scores(metric)
        for each in (rows, constant)
    )
    found = {"metric": metric.name, "score": score, "rows": len(rows.truth)}
    if metric.is_own:
        perfect = float(rows.perfect().scores(metric)[0])
        found |= {"goal": metric.goal, "perfect": perfect if np.isfinite(perfect) else None}
    known = np.isfinite(ours - theirs)
    if count < 3 or known.mean() < 0.95:
        return found
    # The first weighting is the rows themselves.
    low, high = score + np.quantile(ours[known] - ours[0], [0.025, 0.975])
    return found | {"low": low, "high": high, "chance": chance, "error": float((ours - theirs)[known].std())}
