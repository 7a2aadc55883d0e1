"""The champion's own score on the new rows, and whether that is a clear fall.

Falls are measured in skill. A raw loss rises and falls with the season, even for a model as good as ever.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from retrainer.core.evaluation.bootstrap import confidence_margins, point_score
from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.skill import constant_for, skill
from retrainer.core.new_rows.batch import Scored
from retrainer.core.records import ChampionOnNewRows, NewRows
from retrainer.training.catalog.metrics import FALLBACK_METRIC, Metric, metric_named

# The share of its skill that a healthy model may lose from its holdout to the next period.
_ALLOWANCE = 0.35
# Once there are earlier periods, a fall need only be well outside their spread. It is never less than this.
_LEAST_FALL = 0.1
_FEWEST_PERIODS, _MOST_PERIODS = 3, 8
_RISK = 0.01
_MIN_ROWS = 20


@dataclass(frozen=True)
class Standing:
    champion: ChampionOnNewRows
    skill: float | None
    notice: str


def standing_of(
    new: Scored, reference: Scored, rows: int, asked: str, floor: float | None, earlier: Sequence[NewRows]
) -> Standing | None:
    """`earlier` holds the checks that earlier champions passed, oldest first. None if there is no score."""
    metric = usable_metric(asked, new)
    score, expected = (point_score(metric.name, each.holdout, each.predictions) for each in (new, reference))
    if not math.isfinite(score + expected):
        return None
    usual, spread, source = skill_of(metric, reference), math.inf, "from its holdout"
    periods = [
        (each.champion.score, each.skill)
        for each in earlier
        if each.champion and each.champion.metric == metric.name and each.skill is not None
    ][-_MOST_PERIODS:]
    if len(periods) >= _FEWEST_PERIODS:
        scores, skills = zip(*periods, strict=True)
        expected, usual, source = statistics.median(scores), statistics.median(skills), "from earlier periods"
        spread = statistics.stdev(skills)
    fallen = gain(score, expected, metric.goal) < 0 and has_fallen(metric, new, least_skill(usual, spread))
    low = floor is not None and metric.name == asked and gain(score, floor, metric.goal) < 0
    why = [f"where {expected:.4f} was expected {source}"] * fallen
    why += [f"which misses promote.floor ({floor:g})"] if low else []
    notice = f"The champion has degraded: it scores {metric.name} {score:.4f} on the {rows:,} new rows, "
    shown = skill_of(metric, new)
    return Standing(
        ChampionOnNewRows(rows=rows, score=score, expected=expected, metric=metric.name, degraded=bool(why)),
        shown if math.isfinite(shown) and len(new.truth) >= _MIN_ROWS else None,
        f"{notice}{', and '.join(why)}." if why else "",
    )


def least_skill(usual: float, spread: float) -> float:
    """What a healthy model may fall to. `spread` is that of earlier periods, and infinite without any."""
    return usual - max(_LEAST_FALL, min(_ALLOWANCE * usual, 3 * spread))


def usable_metric(asked: str, scored: Scored) -> Metric:
    lacking = metric_named(asked).needs_probabilities and scored.predictions.probabilities is None
    return metric_named(FALLBACK_METRIC if lacking else asked)


def skill_of(metric: Metric, scored: Scored, lenience: float = 0) -> float:
    return skill(
        metric, scored.holdout, point_score(metric.name, scored.holdout, scored.predictions), lenience
    )


def has_fallen(metric: Metric, scored: Scored, least: float) -> bool:
    """Whether the skill on these rows is surely below the least, which must itself be above a constant's."""
    if len(scored.truth) < _MIN_ROWS or not skill_of(metric, scored) < least > 0:
        return False
    _, above = confidence_margins(
        metric.name, scored.holdout, scored.predictions, constant_for(scored.holdout, metric), _RISK
    )
    return skill_of(metric, scored, above) < least
