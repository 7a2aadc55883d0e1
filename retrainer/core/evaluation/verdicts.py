"""Builds a verdict: the gate's decision, with its reason in words. Nothing reads those words back."""

import re

from retrainer.core.evaluation.decision import Decision, Rival, Rule, Ruling
from retrainer.core.evaluation.gate import decide, decide_self_reported
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.evaluation.recipe import NO_CHANGE, Change
from retrainer.core.records import Verdict
from retrainer.core.spec.schema import Promote
from retrainer.training.catalog.metrics import Goal

# Each continues a sentence that has given the scores. `found` is the ruling's comparison.
ENDINGS = {
    Rule.NO_FINITE_SCORE: "The challenger's predictions give no finite {metric}",
    Rule.PROMOTE_WHEN: "and promote.when is {when}",
    Rule.FLOOR_UNMEASURABLE: "but promote.floor is set for {asked}",
    Rule.BELOW_FLOOR: "and its {asked} misses the floor of {limit:g}",
    Rule.SUSPECT_ROWS: "but it was trained on suspect new rows, which nobody has accepted",
    Rule.INCOMPARABLE: "but version {version} cannot be judged beside it: {why}",
    Rule.NO_WORSE: "which is no worse",
    Rule.WITHIN_TOLERANCE: "which is within promote.tolerance",
    Rule.WORSE: "which is worse",
    Rule.NEWER_AND_NO_WORSE: "which is no worse, and it has newer data",
    Rule.NOT_CLEARLY_WORSE: "which is close enough for the same recipe on newer data",
    Rule.CLEARLY_WORSE: "which is clearly worse{interval}",
    Rule.NO_BETTER: "which is no better",
    Rule.SMALL_GAIN: "a gain below promote.min_improvement ({limit:.4g})",
    Rule.TOO_FEW_ROWS: "but the holdout has {found.shortage}",
    Rule.MAYBE_CHANCE: "a gain that may be chance{interval}",
    Rule.CLEARLY_BETTER: "which is clearly better{interval}",
    Rule.REPORTED_BETTER: "which is better",
    Rule.BETTER_ON_NEW_ROWS: "and is clearly better on the {found.rows:,} new rows, {scores}",
    Rule.WORSE_ON_NEW_ROWS: "but is clearly worse on the {found.rows:,} new rows, {scores}",
    Rule.WORSE_ON_OLD_ROWS: "but is clearly worse on the {found.rows:,} older rows, {scores}",
    Rule.WORSE_SINCE_DRIFT: (
        "but is clearly worse on the rows since the drift that the champion won by, {scores}"
    ),
    Rule.WORSE_ON_SLICE: "but is clearly worse where {found.label}, {scores}",
    Rule.FIRST_MODEL: "and there was no champion",
    Rule.FIRST_BY_SECOND_OPINION: (
        "but its {found.label} is clearly better, {scores}, and there was no champion"
    ),
    Rule.CONSTANT_UNSCORED: "which cannot be compared with a constant's",
    Rule.LEARNED_NOTHING: "so it has learned nothing that holds there",
}


def judge(
    promote: Promote,
    metric: str,
    holdout: Holdout,
    challenger: Predictions,
    rival: Rival,
    *,
    left_out: int = 0,
    rolled_back: int | None = None,
    change: Change = NO_CHANGE,
    threshold: float | None = None,
) -> Verdict:
    """The verdict on predictions of the holdout, from which `left_out` rows have been taken."""
    decision = decide(promote, metric, holdout, challenger, rival, rolled_back, change)
    why = rival.incomparable or f"its predictions give no finite {decision.metric}"
    ending = _ending(decision, promote, metric, rival.version, why)
    if decision.challenger is None:
        sentences = [f"{ending}."]
    else:
        whose = f"version {rival.version}" if rival.version else "a constant"
        against = "" if decision.rival is None else f" against {decision.rival:z.4f} for {whose}"
        scored = f"The challenger scores {decision.metric} {decision.challenger:.4f} on the holdout"
        sentences = [f"{scored}{against}, {ending}."]
        if decision.metric != metric:
            who = "challenger" if challenger.probabilities is None else "champion"
            sentences.append(
                f"The {who} gives no probabilities, so {decision.metric} stands in for {metric}."
            )
    used = holdout.metric(decision.metric)
    if holdout.positive is not None and (used.needs_positive or used.is_own or threshold is not None):
        cut = (
            "" if threshold is None else f", which the challenger gives from a probability of {threshold:.3g}"
        )
        sentences.append(f"The positive class is {holdout.classes[holdout.positive]!r}{cut}.")
    if promote.when == "never":
        otherwise = decide(
            free := _unforbidden(promote), metric, holdout, challenger, rival, rolled_back, change
        )
        sentences.append(_what_if(otherwise, _ending(otherwise, free, metric, rival.version, why)))
    if left_out:
        sentences.append(
            f"{left_out:,} of the holdout's rows were left out, since the champion may have trained on them."
        )
    return _verdict(decision, rival, sentences, self_reported=False)


def judge_reported(
    promote: Promote,
    metric: str,
    goal: Goal,
    ours: float,
    rival: Rival,
    theirs: float | None,
    *,
    rolled_back: int | None = None,
    change: Change = NO_CHANGE,
) -> Verdict:
    """The verdict on the numbers that two jobs logged, for data with no target."""
    decision = decide_self_reported(promote, metric, goal, ours, rival, theirs, rolled_back, change)
    ending = _ending(decision, promote, metric, rival.version, rival.incomparable or f"it logged no {metric}")
    against = "" if theirs is None else f" against {theirs:.4f} for version {rival.version}"
    sentence = f"The challenger's self-reported {metric} is {ours:.4f}{against}, {ending}."
    sentences = [sentence]
    if promote.when == "never":
        free, why = _unforbidden(promote), rival.incomparable or f"it logged no {metric}"
        otherwise = decide_self_reported(free, metric, goal, ours, rival, theirs, rolled_back, change)
        sentences.append(_what_if(otherwise, _ending(otherwise, free, metric, rival.version, why)))
    return _verdict(decision, rival, sentences, self_reported=True)


def _unforbidden(promote: Promote) -> Promote:
    """The section as it would be without `when`."""
    return promote.model_copy(update={"when": "auto" if promote.min_improvement is None else "better"})


def _what_if(decision: Decision, ending: str) -> str:
    done = "promoted it" if decision.outcome == "promoted" else "turned it down"
    undone = f"it is trained as version {decision.rolled_back} was, which was rolled back"
    why = (
        undone
        if decision.rolled_back
        else ending.replace("which", "its score", 1)
        if ending.startswith("which")
        else ending
    )
    return f"Otherwise the gate would have {done}: {re.sub('^(and|but|so) ', '', why)}."


def _verdict(decision: Decision, rival: Rival, sentences: list[str], *, self_reported: bool) -> Verdict:
    if version := decision.rolled_back:
        sentences = [*sentences, f"But it is trained as version {version} was, which was rolled back."]
    return Verdict(
        outcome=decision.outcome,
        reason=" ".join(sentences),
        metric=decision.metric,
        challenger=decision.challenger,
        champion=decision.rival if rival.version else None,
        comparisons=decision.comparisons,
        self_reported=self_reported,
        on_new_rows=decision.on_new_rows,
    )


def _ending(decision: Decision, promote: Promote, asked: str, version: int | None, why: str) -> str:
    ruling = decision.ruling
    facts = {"metric": decision.metric, "asked": asked, "when": promote.when, "version": version, "why": why}
    return ENDINGS[ruling.rule].format(**facts, limit=ruling.limit, **_of_comparison(ruling))


def _of_comparison(ruling: Ruling) -> dict[str, object]:
    if (found := ruling.comparison) is None:
        return {}
    interval = "" if found.low is None else f" (by {found.low:+.4f} to {found.high:+.4f})"
    return {
        "found": found,
        "interval": interval,
        "scores": f"{found.challenger:.4f} against {found.rival:.4f}",
    }
