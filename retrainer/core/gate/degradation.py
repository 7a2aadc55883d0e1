"""Whether a model has degraded, for a run's new rows and for monitoring alike.

Falls are measured in skill: 0 for the best constant prediction of the same rows, and 1 for a perfect model. A
raw loss rises and falls with the season, even for a model as good as ever.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records.jobs import gain
from retrainer.programs.metrics.table import GOALS, METRICS, Goal


@dataclass(frozen=True)
class LiveScore:
    """As `programs.monitoring.live_score` measures it. `goal` and `perfect` are for a user's function."""

    metric: str
    rows: int
    score: float | None = None
    chance: float | None = None
    error: float | None = None
    goal: Goal | None = None
    perfect: float | None = None

    def skill(self, lenience: float = 0) -> float:
        """With `lenience`, as if the score were that much better. NaN if the rows allow none."""
        perfect = self.perfect if self.goal else int(GOALS.get(self.metric) == "maximize")
        if self.score is None or self.chance is None or perfect is None:
            return math.nan
        # So that it is R² for RMSE.
        is_error = not self.goal and (METRICS[self.metric].task, GOALS[self.metric]) == (
            "regression",
            "minimize",
        )
        return skill_between(self.chance, perfect, self.score, lenience, 2 if is_error else 1)


@dataclass(frozen=True)
class Expectation:
    """A healthy model's score and skill, and the skill that it may fall to."""

    metric: str
    score: float
    skill: float
    least: float
    from_record: bool = False
    # No record of later scores takes its place.
    is_fixed: bool = False


def skill_between(chance: float, perfect: float, score: float, lenience: float = 0, power: int = 1) -> float:
    if chance == perfect:
        return math.nan
    return 1 - (max(0, abs(perfect - score) - lenience) / abs(perfect - chance)) ** power


def expected_from_holdout(metric: str, score: float, skill: float) -> Expectation | None:
    return Expectation(metric, score, skill, _least(skill, math.inf)) if math.isfinite(skill) else None


def expected_of_a_forecast(metric: str, score: float, skill: float) -> Expectation:
    """Its skill is over seasonal naive, and swings with each holiday. So only a loss to that counts."""
    return Expectation(metric, score, skill, -THRESHOLDS.least_fall, is_fixed=True)


def expected_from_record(metric: str, record: Sequence[tuple[float, float]]) -> Expectation | None:
    """`record` has the score and the skill of models on later rows, oldest first. None if it is too short."""
    if len(record) < THRESHOLDS.min_periods:
        return None
    scores, skills = zip(*record, strict=True)
    recent = skills[-THRESHOLDS.max_periods :]
    # Periods that were hardly better than a constant are no yardstick for any model.
    if (usual := statistics.median(recent)) < THRESHOLDS.least_fall:
        return None
    found = _expected(metric, scores[-len(recent) :], recent, statistics.stdev(recent))
    # Small losses must not add up unseen. Their steps are even, so the steps show how much is only noise.
    at = max(range(len(skills) - 1), key=lambda start: skills[start] + skills[start + 1])
    noise = statistics.stdev(b - a for a, b in pairwise(skills))
    best = _expected(metric, scores[at : at + 2], skills[at : at + 2], noise)
    is_falling = statistics.fmean(skills[-2:]) < usual - noise
    return best if is_falling and best.least > found.least else found


def _expected(metric: str, scores: Sequence[float], skills: Sequence[float], spread: float) -> Expectation:
    skill = statistics.median(skills)
    return Expectation(metric, statistics.median(scores), skill, _least(skill, spread), from_record=True)


def has_degraded(
    live: LiveScore, usual: Expectation | None, floor: float | None, *, was: bool = False
) -> bool:
    """It takes evidence to enter the state and evidence to leave it, so that an episode does not flicker."""
    if (
        live.score is None
        or live.error is None
        or live.rows < THRESHOLDS.min_rows
        or math.isnan(live.skill())
    ):
        return was
    goal, margin = live.goal or GOALS[live.metric], live.error * standard_errors(live.rows)
    if floor is not None and gain(live.score, floor, goal) < (0 if was else -margin):
        return True
    if usual is None or gain(live.score, usual.score, goal) >= 0:
        return False
    if was:
        return live.skill() < usual.skill and live.skill(-margin) < usual.least
    return live.skill(margin) < usual.least


def standard_errors(rows: int, risk: float = 0.05) -> float:
    """How many of them a score must be off by, either way, however often one looks as rows come in.

    This is Robbins' normal mixture bound, tuned for 100 rows. It holds for all numbers of rows at once.
    """
    return math.sqrt((1 + 100 / rows) * math.log((1 + rows / 100) / risk**2))


def _least(skill: float, spread: float) -> float:
    fall = max(THRESHOLDS.least_fall, min(THRESHOLDS.large_fall * skill, 3 * spread))
    # A near-perfect model has little skill to lose, and a weak one has none, however its error grows.
    doubled = min(1 - THRESHOLDS.error_growth * (1 - skill), skill - THRESHOLDS.least_fall / 10)
    return max(skill - fall, doubled) if skill > fall else doubled
