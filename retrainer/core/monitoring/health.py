"""Judges each period. A pure function of what was measured, so late labels and corrections need no care.

Falls are measured in skill, as for new rows, since a raw loss rises and falls with the season.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.skill import skill_between, skill_over
from retrainer.core.new_rows.degradation import least_skill
from retrainer.core.records import Health, Period
from retrainer.training.catalog.metrics import metric_named

# Only a version's first periods show what is normal. Later ones would let a slow decline lower the bar.
_FRESH_PERIODS = 4
_FEWEST_PERIODS, _MOST_PERIODS = 3, 12
_MIN_ROWS = 20
# Periods that were hardly better than a constant are no yardstick for any model.
_LEAST_SKILL = 0.1
_RISK, _TUNED_FOR_ROWS = 0.05, 100


@dataclass(frozen=True)
class Expectation:
    """A healthy model's score and skill. `spread` is that of the skill from period to period, if known."""

    metric: str
    score: float
    skill: float
    spread: float = math.inf


def judge_periods(
    periods: Sequence[Period],
    holdouts: Mapping[int, Expectation],
    floors: Mapping[str, float] | None = None,
    originals: Mapping[int, int] | None = None,
) -> list[Period]:
    """`holdouts` has what each version's holdout leads one to expect, and `floors` is by metric.

    `originals` has, for a version that restores another, that other one.
    """
    judged: list[Period] = []
    fresh: list[Period] = []
    degraded: dict[int, bool] = {}
    for period in sorted(periods, key=lambda each: (each.start, each.version)):
        usual = _from_periods(period, fresh, originals or {}) or holdouts.get(period.version)
        usual = usual if usual and usual.metric == period.metric else None
        status: Health = "no_data" if period.score is None or period.scored_rows < _MIN_ROWS else "ok"
        floor = (floors or {}).get(period.metric)
        if has_broken_inputs(period):
            # Its score says nothing of the model.
            status = "suspect_inputs"
        elif status == "ok":
            was = degraded.get(period.version, False)
            degraded[period.version] = now = _is_degraded(period, usual, floor, was=was)
            status = "degraded" if now else status
        source = "periods" if usual and usual.spread < math.inf else "holdout"
        update = {"status": status, "expected": usual and usual.score, "expected_from": source}
        judged.append(period := period.model_copy(update=update))
        is_early = sum(each.version == period.version for each in judged) <= _FRESH_PERIODS
        if is_early and status != "suspect_inputs" and math.isfinite(_skill(period)):
            fresh.append(period)
    return judged


def has_broken_inputs(period: Period) -> bool:
    return any(each.matters for each in period.columns)


def standard_errors(rows: int) -> float:
    """How many of them a score must be off by, however often one looks while the rows come in.

    This is Robbins' normal mixture bound, which holds for all numbers of rows at once.
    """
    ratio = rows / _TUNED_FOR_ROWS
    return math.sqrt((1 + 1 / ratio) * math.log((1 + ratio) / _RISK**2))


def _from_periods(
    period: Period, fresh: Sequence[Period], originals: Mapping[int, int]
) -> Expectation | None:
    """A model that was poor from its start is no yardstick for itself. For its successor it is."""
    model = originals.get(period.version, period.version)
    earlier = [
        each
        for each in fresh
        if each.start < period.start
        and each.metric == period.metric
        and (each.status == "ok" or originals.get(each.version, each.version) != model)
    ][-_MOST_PERIODS:]
    if len(earlier) < _FEWEST_PERIODS:
        return None
    skills, scores = [_skill(each) for each in earlier], [each.score or 0 for each in earlier]
    if statistics.median(skills) < _LEAST_SKILL:
        return None
    return Expectation(
        period.metric, statistics.median(scores), statistics.median(skills), statistics.stdev(skills)
    )


def _is_degraded(period: Period, usual: Expectation | None, floor: float | None, *, was: bool) -> bool:
    """It takes evidence to enter the state and evidence to leave it, so that an episode does not flicker."""
    if period.score is None or period.error is None or not math.isfinite(_skill(period)):
        return was
    goal = period.goal or metric_named(period.metric).goal
    margin = period.error * standard_errors(period.scored_rows)
    above_floor = math.inf if floor is None else gain(period.score, floor, goal)
    if above_floor < (0 if was else -margin):
        return True
    if usual is None or gain(period.score, usual.score, goal) >= 0:
        return False
    least = least_skill(usual.skill, usual.spread)
    if was:
        return _skill(period) < usual.skill and _skill(period, -margin) < least
    return _skill(period, margin) < least > 0


def _skill(period: Period, lenience: float = 0) -> float:
    if period.score is None or period.chance is None or period.scored_rows < _MIN_ROWS:
        return math.nan
    if period.goal:
        known = period.perfect is not None
        return (
            skill_between(period.chance, period.perfect or 0, period.score, lenience) if known else math.nan
        )
    return skill_over(metric_named(period.metric), period.chance, period.score, lenience)
