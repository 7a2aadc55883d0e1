"""Never ship a worse model: the verdict, as a pure function of holdout scores."""

from collections.abc import Mapping
from dataclasses import dataclass

from retrainer.core.challenger import gain
from retrainer.core.records import Outcome, Verdict
from retrainer.core.spec.schema import Promote
from retrainer.training.metric_names import GOALS, NEED_PROBABILITIES

FALLBACK_METRIC = "balanced_accuracy"
# Sums of the same numbers in another order can differ by this much.
_ROUNDING = 1e-12
_OVERRIDE = "To register it anyway: retrainer run --set promote.when=always"


@dataclass(frozen=True)
class Defender:
    """The champion's holdout scores, or the reason that it has none."""

    version: int
    scores: Mapping[str, float]
    incomparable: str | None = None


def judge(
    promote: Promote, metric: str, challenger: Mapping[str, float], champion: Defender | None
) -> Verdict:
    theirs = champion.scores if champion and not champion.incomparable else None
    aside, asked = "", metric
    if metric in NEED_PROBABILITIES and any(metric not in s for s in (challenger, theirs) if s is not None):
        who = "challenger" if metric not in challenger else "champion"
        aside = f" The {who} gives no probabilities, so {FALLBACK_METRIC} stands in for {metric}."
        metric = FALLBACK_METRIC
    goal = GOALS[metric]
    ours, other = challenger.get(metric), (theirs or {}).get(metric)

    def verdict(outcome: Outcome, reason: str) -> Verdict:
        return Verdict(outcome=outcome, reason=reason + aside, metric=metric, challenger=ours, champion=other)

    if ours is None:
        return verdict("kept", f"The challenger's predictions give no finite {metric}.")
    scored = f"The challenger scores {metric} {ours:.4f} on the holdout"
    if champion and other is not None:
        scored += f" against {other:.4f} for version {champion.version}"
    if promote.when in ("always", "never"):
        outcome: Outcome = "promoted" if promote.when == "always" else "kept"
        return verdict(outcome, f"{scored}, and promote.when is {promote.when}.")
    if promote.floor is not None:
        if asked not in challenger:
            return verdict("incomparable", f"{scored}, but promote.floor is set for {asked}. {_OVERRIDE}")
        if gain(challenger[asked], promote.floor, GOALS[asked]) < 0:
            return verdict("kept", f"{scored}, and its {asked} misses the floor of {promote.floor:g}.")
    if champion is None:
        return verdict("promoted", f"{scored}, and there was no champion.")
    if other is None:
        why = champion.incomparable or f"its predictions give no finite {metric}"
        return verdict(
            "incomparable",
            f"{scored}, but version {champion.version} cannot be judged beside it: {why}. {_OVERRIDE}",
        )
    gained = gain(ours, other, goal)
    if promote.when == "not_worse" and gained >= -_ROUNDING:
        return verdict("promoted", f"{scored}, which is no worse.")
    if gained <= _ROUNDING:
        return verdict("kept", f"{scored}, which is no better.")
    if gained < promote.min_improvement - _ROUNDING:
        return verdict(
            "kept", f"{scored}, a gain below promote.min_improvement ({promote.min_improvement:g})."
        )
    return verdict("promoted", f"{scored}, which is better.")
