"""Never ship a worse model: the verdict, as a pure function of two models' answers on the holdout."""

import math
from dataclasses import dataclass, replace

import numpy as np

from retrainer.core.evaluation.bootstrap import beats_chance, confidence_margins, point_score
from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.records import Comparison, Outcome, Verdict
from retrainer.core.spec.schema import Promote
from retrainer.training.catalog.metrics import GOALS, NEED_PROBABILITIES, Goal

FALLBACK_METRIC = "balanced_accuracy"
# In points of a score that is at most 1, and as a share of the champion's for a loss.
DEFAULT_MIN_IMPROVEMENT = 0.002
# A first model is judged once, so it needs less than a challenger that may come every week.
FIRST_CONFIDENCE = 0.95
MIN_GROUPS = 10
MAX_SLICES = 50
# Sums of the same numbers in another order can differ by this much.
_ROUNDING = 1e-12
_BY_NEW_ROWS = "and is clearly better on"

Ruling = tuple[Outcome, str]


@dataclass(frozen=True)
class Rival:
    """The champion, or with no `version` a constant predictor. One with no answers has a reason."""

    version: int | None
    answers: Predictions | None
    incomparable: str | None = None


@dataclass(frozen=True)
class _Contest:
    promote: Promote
    metric: str
    holdout: Holdout
    challenger: Predictions
    rival: Predictions

    def on(self, rows: np.ndarray) -> "_Contest":
        return replace(
            self,
            holdout=self.holdout.at(rows),
            challenger=self.challenger.at(rows),
            rival=self.rival.at(rows),
        )

    def compared(self, label: str, risk: float) -> Comparison | None:
        """None where the metric is undefined, as ROC AUC is on one class."""
        ours, theirs = (
            point_score(self.metric, self.holdout, each) for each in (self.challenger, self.rival)
        )
        if not math.isfinite(gained := gain(ours, theirs, GOALS[self.metric])):
            return None
        below, above = confidence_margins(self.metric, self.holdout, self.challenger, self.rival, risk)
        low, high = (gained - below, gained + above) if math.isfinite(below) else (None, None)
        rows, shortage = len(self.holdout.truth), self._shortage()
        return Comparison(
            label=label,
            rows=rows,
            challenger=ours,
            rival=theirs,
            gain=gained,
            low=low,
            high=high,
            shortage=shortage,
        )

    def _shortage(self) -> str:
        holdout, least = self.holdout, self.promote.min_class_rows
        if (groups := len(np.unique(holdout.groups))) < MIN_GROUPS:
            return f"only {groups} independent rows"
        if not holdout.classes:
            return ""
        # One customer's rows count once.
        present, counts = np.unique(
            np.unique(np.column_stack([holdout.truth, holdout.groups]), axis=0)[:, 0].astype(int),
            return_counts=True,
        )
        if len(present) < 2:
            return "rows of only one class"
        # Among many classes, a rare one hardly moves a mean over rows.
        minor = len(present) > 2 and self.metric in ("log_loss", "accuracy")
        if counts[counts < least].sum() <= (0.1 * counts.sum() if minor else 0):
            return ""
        rarest = holdout.classes[present[counts.argmin()]]
        return f"only {counts.min()} of the class {rarest!r}, under promote.min_class_rows ({least})"


def judge(promote: Promote, metric: str, holdout: Holdout, challenger: Predictions, rival: Rival) -> Verdict:
    theirs, aside, asked = rival.answers, "", metric
    if metric in NEED_PROBABILITIES and any(
        each and each.probabilities is None for each in (challenger, theirs)
    ):
        who = "challenger" if challenger.probabilities is None else "champion"
        aside = f" The {who} gives no probabilities, so {FALLBACK_METRIC} stands in for {metric}."
        metric = FALLBACK_METRIC
    ours = point_score(metric, holdout, challenger)
    found: list[Comparison] = []
    if not math.isfinite(ours):
        return Verdict(
            outcome="kept", reason=f"The challenger's predictions give no finite {metric}.", metric=metric
        )
    ruling: Ruling | None = None
    if theirs:
        contest = _Contest(promote, metric, holdout, challenger, theirs)
        found, ruling = _against_champion(contest) if rival.version else _against_constant(contest)
    other = found[0].rival if found and rival.version else None
    scored = f"The challenger scores {metric} {ours:.4f} on the holdout"
    if found:
        whose = f"version {rival.version}" if rival.version else "a constant"
        scored += f" against {found[0].rival:.4f} for {whose}"
    why = rival.incomparable or f"its predictions give no finite {metric}"
    ruling = ruling or ("incomparable", f"but version {rival.version} cannot be judged beside it: {why}")
    on_new_rows = ruling[0] == "promoted" and ruling[1].startswith(_BY_NEW_ROWS)
    if on_new_rows and (new := holdout.new) is not None:
        holdout, challenger = holdout.at(new), challenger.at(new)
    unrated = asked in NEED_PROBABILITIES and challenger.probabilities is None
    floored = None if unrated else point_score(asked, holdout, challenger)
    outcome, ending = _overruled(promote, asked, floored, GOALS[asked]) or ruling
    return Verdict(
        outcome=outcome,
        reason=f"{scored}, {ending}.{aside}",
        metric=metric,
        challenger=ours,
        champion=other,
        comparisons=tuple(found),
        on_new_rows=on_new_rows,
    )


def judge_reported(
    promote: Promote, metric: str, goal: Goal, ours: float, rival: Rival, theirs: float | None
) -> Verdict:
    """For opaque data, where all that is known is the number that each job logged."""
    scored = f"The challenger's self-reported {metric} is {ours:.4f}"
    ruling: Ruling = "promoted", "and there was no champion"
    if rival.version and theirs is None:
        why = rival.incomparable or f"it logged no {metric}"
        ruling = "incomparable", f"but version {rival.version} cannot be judged beside it: {why}"
    elif theirs is not None:
        scored += f" against {theirs:.4f} for version {rival.version}"
        ruling = _by_gain(promote, gain(ours, theirs, goal), theirs, goal) or ("promoted", "which is better")
    outcome, ending = _overruled(promote, metric, ours, goal) or ruling
    reason = f"{scored}, {ending}."
    return Verdict(
        outcome=outcome, reason=reason, metric=metric, challenger=ours, champion=theirs, self_reported=True
    )


def _overruled(promote: Promote, metric: str, score: float | None, goal: Goal) -> Ruling | None:
    """What the spec decides whatever the rival scores."""
    if promote.when in ("always", "never"):
        return "promoted" if promote.when == "always" else "kept", f"and promote.when is {promote.when}"
    if promote.floor is None:
        return None
    if score is None:
        return "incomparable", f"but promote.floor is set for {metric}"
    if gain(score, promote.floor, goal) < 0:
        return "kept", f"and its {metric} misses the floor of {promote.floor:g}"
    return None


def _by_gain(promote: Promote, gained: float, theirs: float, goal: Goal) -> Ruling | None:
    """None if the gain is large enough, so that only confidence is left to show."""
    if promote.when == "not_worse":
        if gained >= -_ROUNDING:
            return "promoted", "which is no worse"
        within = gained >= -promote.tolerance - _ROUNDING
        return ("promoted", "which is within promote.tolerance") if within else ("kept", "which is worse")
    least = promote.min_improvement
    if least is None:
        least = DEFAULT_MIN_IMPROVEMENT * (abs(theirs) if goal == "minimize" else 1)
    if gained <= _ROUNDING:
        return "kept", "which is no better"
    if gained < least - _ROUNDING:
        return "kept", f"a gain below promote.min_improvement ({least:.4g})"
    return None


def _by_confidence(found: Comparison) -> Ruling:
    if found.shortage:
        return "inconclusive", f"but the holdout has {found.shortage}"
    if found.low is None or found.low <= 0:
        return "inconclusive", f"a gain that may be chance{_interval(found)}"
    return "promoted", f"which is clearly better{_interval(found)}"


def _interval(found: Comparison) -> str:
    return "" if found.low is None else f" (by {found.low:+.4f} to {found.high:+.4f})"


def _against_champion(contest: _Contest) -> tuple[list[Comparison], Ruling | None]:
    promote, new, goal = contest.promote, contest.holdout.new, GOALS[contest.metric]
    recent = contest.on(new) if new is not None and new.any() and not new.all() else None
    # Either test can promote, so they share the risk.
    risk = (1 - promote.confidence) / (2 if recent else 1)
    overall = contest.compared("The holdout", risk)
    if overall is None:
        return [], None
    found, deciding = [overall], contest
    ruling = _by_gain(promote, overall.gain, overall.rival, goal) or _by_confidence(overall)
    if recent and (fresh := recent.compared("Rows new since the champion's data", risk)):
        found.append(fresh)
        strictly = promote.model_copy(update={"when": "better"})
        scores = f"the {fresh.rows:,} new rows, {fresh.challenger:.4f} against {fresh.rival:.4f}"
        if ruling[0] == "promoted" and _is_clearly_worse(fresh):
            ruling = "kept", f"but is clearly worse on {scores}"
        elif (
            ruling[0] != "promoted"
            and (_by_gain(strictly, fresh.gain, fresh.rival, goal) or _by_confidence(fresh))[0] == "promoted"
        ):
            ruling, deciding = ("promoted", f"{_BY_NEW_ROWS} {scores}"), recent
    drifted = contest.holdout.drifted
    if (
        drifted is not None
        and drifted.any()
        and (since := contest.on(drifted).compared("Rows since the drift", risk))
    ):
        found.append(since)
        if ruling[0] == "promoted" and deciding is contest and _is_clearly_worse(since):
            scores = f"{since.challenger:.4f} against {since.rival:.4f}"
            ruling = (
                "kept",
                f"but is clearly worse on the rows since the drift that the champion won by, {scores}",
            )
    slices = _slices(deciding)
    if ruling[0] == "promoted" and (worse := next(filter(_is_clearly_worse, slices), None)):
        ruling = (
            "kept",
            f"but is clearly worse where {worse.label}, {worse.challenger:.4f} against {worse.rival:.4f}",
        )
    return [*found, *slices], ruling


def _is_clearly_worse(found: Comparison) -> bool:
    return not found.shortage and found.high is not None and found.high < 0


def _slices(contest: _Contest) -> list[Comparison]:
    rows = {}
    for name, cells in contest.holdout.slices.items():
        values, counts = np.unique(cells, return_counts=True)
        for value in sorted(values[np.argsort(-counts, kind="stable")[:MAX_SLICES]]):
            rows[f"{name} is {value or 'blank'}"] = cells == value
    # Among many slices one would look worse by chance, so they share the risk.
    risk = (1 - contest.promote.confidence) / max(1, len(rows))
    return [found for label, chosen in rows.items() if (found := contest.on(chosen).compared(label, risk))]


def _against_constant(contest: _Contest) -> tuple[list[Comparison], Ruling | None]:
    risk = 1 - min(contest.promote.confidence, FIRST_CONFIDENCE)
    found = contest.compared("The holdout, against a constant", risk)
    if found is None:
        return [], ("kept", "which cannot be compared with a constant's")

    def is_clear(each: Comparison, metric: str) -> bool:
        if each.shortage:
            return each.gain > _ROUNDING and beats_chance(metric, contest.holdout, contest.challenger, risk)
        return each.low is not None and each.low > 0

    if is_clear(found, contest.metric):
        return [found], ("promoted", "and there was no champion")
    if contest.metric == "log_loss":
        # A model that is too sure of itself may lose on log loss, and still be right far more often.
        right = replace(contest, metric="accuracy").compared("Accuracy, against a constant", risk)
        if right and is_clear(right, "accuracy"):
            ending = f"but its accuracy is clearly better, {right.challenger:.4f} against {right.rival:.4f}"
            return [found], ("promoted", f"{ending}, and there was no champion")
    if found.gain <= _ROUNDING:
        return [found], ("kept", "so it has learned nothing that holds there")
    return [found], ("inconclusive", f"a gain that may be chance{_interval(found)}")
