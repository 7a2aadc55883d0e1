"""A seeded, paired bootstrap that resamples whole groups. The gate, the checks and monitoring all use it.

Every metric is a function of sums over rows. So groups are dealt into buckets, and a resample is a row of
weights on the buckets' sums. Its cost does not grow with the rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .table import Metric
from .weighted_rows import Array, WeightedRows


@dataclass(frozen=True)
class Bootstrap:
    """For each resample, how far the first model's score is off, and how far its lead over the second is."""

    score_errors: Array
    lead_errors: Array
    buckets: int

    @property
    def standard_error(self) -> float:
        return float(self.lead_errors.std())

    def margins(self, risk: float) -> tuple[float, float]:
        """How far below and above the measured lead the true one may lie, each with `risk` beyond."""
        # Imported here because a monitor job needs no SciPy.
        from scipy.special import stdtrit

        low, high = np.quantile(self.lead_errors, [risk, 1 - risk])
        # With few groups, percentiles alone are too narrow.
        freedom = self.buckets - 1
        student = stdtrit(freedom, 1 - risk) * self.standard_error * math.sqrt(self.buckets / freedom)
        return float(max(-low, student)), float(max(high, student))


def bootstrap(metric: Metric, ours: WeightedRows, theirs: WeightedRows, groups: Array) -> Bootstrap | None:
    """None if the groups are too few, or the metric is undefined in many resamples."""
    pair = [each.resampled(groups) for each in (ours, theirs)]
    scores, rivals = (each.scores(metric) for each in pair)
    leads = (scores - rivals) * (1 if metric.goal == "maximize" else -1)
    # The first weighting is the rows themselves.
    known, buckets = np.isfinite(leads[1:] - leads[0]), pair[0].weights.shape[1]
    if buckets < 3 or not len(known) or known.mean() < 0.95:
        return None
    return Bootstrap((scores[1:] - scores[0])[known], (leads[1:] - leads[0])[known], buckets)


def time_blocks(times: Array, ties: Array) -> Array:
    """Groups for rows in time order, since neighbours err alike: as many blocks as each has rows."""
    count, place = len(times), np.argsort(np.lexsort([ties, times]))
    return np.asarray(place * max(round(math.sqrt(count)), min(count, 20)) // count)
