"""The gate: decides whether a challenger replaces the champion, as a pure function of their predictions.

A decision names the rule that made it. `verdicts.py` puts that into words.
"""

import math
from dataclasses import replace

from retrainer.core.evaluation.bootstrap import beats_chance, point_score
from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.comparisons import PairedPredictions
from retrainer.core.evaluation.decision import Decision, Rival, Rule, Ruling
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.evaluation.recipe import NO_CHANGE, Change
from retrainer.core.evaluation.skill import skill
from retrainer.core.records import Comparison
from retrainer.core.spec.schema import Promote
from retrainer.training.catalog.metrics import FALLBACK_METRIC, Goal, Metric, metric_named

# In points of a score that is at most 1, and as a share of the champion's for a loss.
DEFAULT_MIN_IMPROVEMENT = 0.002
# A first model is judged once, so it needs less than a challenger that may come every week.
FIRST_CONFIDENCE = 0.95
# A model is much worse if it surely has this much more loss.
MUCH_WORSE = 0.02
# Before their refits, two fits of a recipe are scored long after their last rows, and differ widely by where
# those rows happen to end. So a routine challenger must lose this share of the champion's skill.
_LOST_BEFORE_REFIT = 0.25
# Sums of the same numbers in another order can differ by this much.
_ROUNDING = 1e-12


def decide(
    promote: Promote,
    metric: str,
    holdout: Holdout,
    challenger: Predictions,
    rival: Rival,
    rolled_back: int | None = None,
    change: Change = NO_CHANGE,
) -> Decision:
    """Judges predictions of the holdout. `rolled_back` is a rejected version with the challenger's recipe."""
    asked, theirs = holdout.metric(metric), rival.predictions
    labels_only = any(each and each.probabilities is None for each in (challenger, theirs))
    used = metric_named(FALLBACK_METRIC) if asked.needs_probabilities and labels_only else asked
    if not math.isfinite(ours := point_score(used.name, holdout, challenger)):
        return Decision(Ruling("kept", Rule.NO_FINITE_SCORE), used.name)

    found: list[Comparison] = []
    ruling = Ruling("incomparable", Rule.INCOMPARABLE)
    if theirs:
        pair = PairedPredictions(used, holdout, challenger, theirs, promote.min_class_rows)
        found, ruling = (
            _against_champion(promote, pair, change) if rival.version else _against_constant(promote, pair)
        )

    # The floor holds on the rows that decided.
    on_new_rows = ruling.rule is Rule.BETTER_ON_NEW_ROWS
    if on_new_rows and (new := holdout.new) is not None:
        holdout, challenger = holdout.at(new), challenger.at(new)
    measurable = challenger.probabilities is not None or not asked.needs_probabilities
    score = point_score(asked.name, holdout, challenger) if measurable else None
    ruling = _by_spec(promote, score, asked.goal) or ruling
    if promote.when == "auto" and change.suspect_rows and ruling.promotes:
        ruling, on_new_rows = Ruling("kept", Rule.SUSPECT_ROWS), False
    rival_score, guarded = found[0].rival if found else None, _by_rollback(promote, ruling, rolled_back)
    return Decision(ruling, used.name, ours, rival_score, tuple(found), on_new_rows, guarded)


def decide_self_reported(
    promote: Promote,
    metric: str,
    goal: Goal,
    ours: float,
    rival: Rival,
    theirs: float | None,
    rolled_back: int | None = None,
    change: Change = NO_CHANGE,
) -> Decision:
    """Judges data with no target, where all that is known is the number that each job logged."""
    if theirs is not None and promote.when == "auto" and change.newer_data:
        # With no interval, the least gain that counts is also the least loss that does.
        slack = _least_gain(promote, theirs, goal) if change.same_recipe else 0
        ruling = _unless_worse(gain(ours, theirs, goal), slack)
    elif theirs is not None:
        by_gain = _by_gain(promote, gain(ours, theirs, goal), theirs, goal)
        ruling = by_gain or Ruling("promoted", Rule.REPORTED_BETTER)
    elif rival.version:
        ruling = Ruling("incomparable", Rule.INCOMPARABLE)
    else:
        ruling = Ruling("promoted", Rule.FIRST_MODEL)
    ruling = _by_spec(promote, ours, goal) or ruling
    return Decision(ruling, metric, ours, theirs, rolled_back=_by_rollback(promote, ruling, rolled_back))


def _against_champion(
    promote: Promote, pair: PairedPredictions, change: Change
) -> tuple[list[Comparison], Ruling]:
    new, drifted, goal = pair.holdout.new, pair.holdout.drifted, pair.metric.goal
    recent = pair.on(new) if new is not None and new.any() and not new.all() else None
    # Either test can promote, so they share the risk.
    risk = (1 - promote.confidence) / (2 if recent else 1)
    overall = pair.compare("The holdout", risk)
    if overall is None:
        return [], Ruling("incomparable", Rule.INCOMPARABLE)
    if pair.metric.is_own and promote.min_improvement is None:
        # Its scale is unknown, as that of a loss is.
        promote = promote.model_copy(update={"min_improvement": DEFAULT_MIN_IMPROVEMENT * abs(overall.rival)})
    found, deciding, better_on_new = [overall], pair, False
    # A file that was only saved again has other bytes, but no new row.
    newer = promote.when == "auto" and change.newer_data and (new is None or new.any() or change.rows_counted)
    routine = newer and change.same_recipe and not overall.shortage and overall.high is not None

    def is_worse(found: Comparison, rows: PairedPredictions) -> bool:
        if not routine:
            return _is_clearly_worse(found)
        strict = not change.refits or rows.metric.is_own
        return is_much_worse(found, rows.metric) and (strict or _has_lost_skill(found, rows))

    if routine and is_worse(overall, pair):
        ruling = Ruling("kept", Rule.CLEARLY_WORSE, overall)
    elif newer:
        ruling = _unless_worse(overall.gain, math.inf if routine else 0)
    else:
        ruling = _by_gain(promote, overall.gain, overall.rival, goal) or _by_confidence(overall)

    if recent and (fresh := recent.compare("Rows new since the champion's data", risk)):
        found.append(fresh)
        strictly = promote.model_copy(update={"when": "better"})
        on_fresh = _by_gain(strictly, fresh.gain, fresh.rival, goal) or _by_confidence(fresh)
        if ruling.promotes and is_worse(fresh, recent):
            ruling = Ruling("kept", Rule.WORSE_ON_NEW_ROWS, fresh)
        elif not ruling.promotes and on_fresh.promotes:
            ruling, deciding = Ruling("promoted", Rule.BETTER_ON_NEW_ROWS, fresh), recent
        better_on_new = on_fresh.promotes

    # A few wild new rows are too few for a check, spoil the fit, and widen the interval until it hides that.
    if newer and recent and new is not None and ruling.promotes and not better_on_new:
        older = pair.on(~new).compare("Rows that the champion's data had too", risk)
        if older and is_much_worse(older, pair.metric) and is_worse(older, pair.on(~new)):
            found.append(older)
            ruling = Ruling("kept", Rule.WORSE_ON_OLD_ROWS, older)

    if (
        drifted is not None
        and drifted.any()
        and (since := pair.on(drifted).compare("Rows since the drift", risk))
    ):
        found.append(since)
        if ruling.promotes and deciding is pair and is_worse(since, pair.on(drifted)):
            ruling = Ruling("kept", Rule.WORSE_SINCE_DRIFT, since)

    slices = deciding.compare_slices(1 - promote.confidence)
    if ruling.promotes and (worse := next(filter(_is_clearly_worse, slices), None)):
        ruling = Ruling("kept", Rule.WORSE_ON_SLICE, worse)
    return [*found, *slices], ruling


def _against_constant(promote: Promote, pair: PairedPredictions) -> tuple[list[Comparison], Ruling]:
    risk = 1 - min(promote.confidence, FIRST_CONFIDENCE)
    found = pair.compare("The holdout, against a constant", risk)
    if found is None:
        return [], Ruling("kept", Rule.CONSTANT_UNSCORED)

    def is_clear(each: Comparison, metric: str) -> bool:
        if each.shortage and not pair.metric.is_own:
            return each.gain > _ROUNDING and beats_chance(metric, pair.holdout, pair.challenger, risk)
        return each.low is not None and each.low > 0

    if is_clear(found, pair.metric.name):
        return [found], Ruling("promoted", Rule.FIRST_MODEL)
    if other := pair.metric.second_opinion:
        second = replace(pair, metric=metric_named(other)).compare(other, risk)
        if second and is_clear(second, other):
            return [found], Ruling("promoted", Rule.FIRST_BY_SECOND_OPINION, second)
    if found.gain <= _ROUNDING:
        return [found], Ruling("kept", Rule.LEARNED_NOTHING)
    return [found], Ruling("inconclusive", Rule.MAYBE_CHANCE, found)


def _by_spec(promote: Promote, score: float | None, goal: Goal) -> Ruling | None:
    """What the spec decides, whatever the rival scores."""
    if promote.when in ("always", "never"):
        return Ruling("promoted" if promote.when == "always" else "kept", Rule.PROMOTE_WHEN)
    if promote.floor is None:
        return None
    if score is None:
        return Ruling("incomparable", Rule.FLOOR_UNMEASURABLE)
    if gain(score, promote.floor, goal) < 0:
        return Ruling("kept", Rule.BELOW_FLOOR, limit=promote.floor)
    return None


def _by_gain(promote: Promote, gained: float, theirs: float, goal: Goal) -> Ruling | None:
    """None if the gain is large enough, so that only confidence is left to show."""
    if promote.when == "not_worse":
        if gained >= -_ROUNDING:
            return Ruling("promoted", Rule.NO_WORSE)
        within = gained >= -promote.tolerance - _ROUNDING
        return Ruling("promoted", Rule.WITHIN_TOLERANCE) if within else Ruling("kept", Rule.WORSE)
    least = _least_gain(promote, theirs, goal)
    if gained <= _ROUNDING:
        return Ruling("kept", Rule.NO_BETTER)
    if gained < least - _ROUNDING:
        return Ruling("kept", Rule.SMALL_GAIN, limit=least)
    return None


def _least_gain(promote: Promote, theirs: float, goal: Goal) -> float:
    default = DEFAULT_MIN_IMPROVEMENT * (abs(theirs) if goal == "minimize" else 1)
    return default if promote.min_improvement is None else promote.min_improvement


def _unless_worse(gained: float, slack: float) -> Ruling:
    """For a challenger with newer data."""
    if gained >= -_ROUNDING:
        return Ruling("promoted", Rule.NEWER_AND_NO_WORSE)
    return Ruling("promoted", Rule.NOT_CLEARLY_WORSE) if gained >= -slack else Ruling("kept", Rule.WORSE)


def _by_confidence(found: Comparison) -> Ruling:
    if found.shortage:
        return Ruling("inconclusive", Rule.TOO_FEW_ROWS, found)
    if found.low is None or found.low <= 0:
        return Ruling("inconclusive", Rule.MAYBE_CHANCE, found)
    return Ruling("promoted", Rule.CLEARLY_BETTER, found)


def _by_rollback(promote: Promote, ruling: Ruling, rolled_back: int | None) -> int | None:
    return rolled_back if ruling.promotes and promote.when != "always" else None


def _is_clearly_worse(found: Comparison) -> bool:
    return not found.shortage and found.high is not None and found.high < 0


def is_much_worse(found: Comparison, metric: Metric) -> bool:
    """Two fits of one recipe differ by a little, and on enough rows even that is clear."""
    loss = abs(found.rival) if metric.goal == "minimize" or metric.is_own else 1 - found.rival
    return _is_clearly_worse(found) and found.high is not None and found.high < -MUCH_WORSE * loss


def _has_lost_skill(found: Comparison, pair: PairedPredictions) -> bool:
    ours, theirs = (skill(pair.metric, pair.holdout, each) for each in (found.challenger, found.rival))
    return not ours >= theirs - _LOST_BEFORE_REFIT * abs(theirs)
