"""Azure ML's early termination policies, as pure functions of what the trials have reported."""

import math
import statistics
from collections.abc import Sequence

from retrainer.core.spec.sections.sweep import Policy
from retrainer.programs.metrics.table import Goal

Curve = Sequence[float]


def first_interval(policy: Policy) -> int:
    """How many reports a trial must make before the policy looks at it."""
    every = policy.evaluation_interval
    return every * max(1, math.ceil(policy.delay_evaluation / every))


def stopping_interval(
    policy: Policy, goal: Goal, own: Curve, others: Sequence[Curve], judged: int = 0
) -> int | None:
    """The interval at which a running trial should be stopped, if any. Its first `judged` have passed before.

    Those are looked at again where a younger trial has since reached them, since otherwise a trial that is
    always ahead would meet nobody. It is then judged by its best so far.
    """
    sign, every = 1 if goal == "maximize" else -1, policy.evaluation_interval
    ours, *theirs = ([sign * value for value in curve] for curve in (own, *others))
    reached = {min(len(curve), len(ours)) // every * every for curve in theirs}
    for interval in range(first_interval(policy), len(ours) + 1, every):
        if interval > judged or interval in reached:
            best = _best(ours[: max(interval, judged)])
            if _is_behind(policy, best, ours[:interval], [curve[:interval] for curve in theirs]):
                return interval
    return None


def _is_behind(policy: Policy, best: float, own: Curve, others: Sequence[Curve]) -> bool:
    """Higher is better here, and no curve is longer than `own`."""
    if policy.type == "bandit":
        leader = max([best, *map(_best, others)])
        factor = policy.slack_factor or 0
        # A factor is a ratio between the two values, so the same rule holds for a loss and below zero.
        allowed = leader / (1 + factor) if leader > 0 else leader * (1 + factor)
        return best < allowed - (policy.slack_amount or 0)
    peers = [curve for curve in others if len(curve) == len(own)]
    if policy.type == "median_stopping":
        averages = [_mean(values) for curve in (own, *peers) if (values := _finite(curve))]
        return bool(averages) and best < statistics.median(averages)
    no_better = 1 + sum(_best(curve) <= best for curve in peers)
    return 100 * no_better <= (1 + len(peers)) * (policy.truncation_percentage or 0)


def _finite(curve: Curve) -> list[float]:
    return [value for value in curve if math.isfinite(value)]


def _best(curve: Curve) -> float:
    return max(_finite(curve), default=-math.inf)


def _mean(values: Sequence[float]) -> float:
    # Rounding must not lift the mean of equal values above them.
    return min(sum(values) / len(values), max(values))
