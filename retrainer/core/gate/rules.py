"""The gate: one test of acceptance for each mode, and then the vetoes in order. A pure function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from retrainer.core.gate.recipe import Change
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records import Comparison, Outcome
from retrainer.core.records.jobs import gain
from retrainer.core.spec.sections.promote import Promote
from retrainer.programs.metrics.table import GOALS, Goal

# Sums of the same numbers in another order can differ by this much.
ROUNDING = 1e-12
Test = Literal["always", "never", "first_model", "better", "not_worse", "routine", "new_rows"]
Veto = Literal["floor", "slices", "suspect_rows", "rollback", "baseline"]
Rule = Literal["no_score", "incomparable"] | Test | Veto


@dataclass(frozen=True)
class Evidence:
    """All that the gate goes by, measured once.

    Attributes:
        metric: What the scores measure. It stands in for the spec's if a model gives no probabilities.
        goal: Whether more of it is better.
        score: The challenger's, if it is finite.
        floor_score: The challenger's score on the spec's own metric, if it has one, with that metric's goal.
        comparison: With the champion, or for a first model with a constant. None if there can be none.
        slices: The same for each slice.
        baseline: For a first model, whether it clearly beats the constant. None where there is a champion.
        self_reported: The scores are what the jobs logged.
        change: What sets the challenger apart from the champion.
        naive: For a forecast, the comparison with seasonal naive.
        new_rows: Without an order in time, the same for the held-out rows that are new since its data.
    """

    metric: str
    goal: Goal
    score: float | None
    floor_score: tuple[float, Goal] | None = None
    comparison: Comparison | None = None
    slices: tuple[Comparison, ...] = ()
    baseline: bool | None = None
    self_reported: bool = False
    change: Change = field(default_factory=Change)
    new_rows: "Evidence | None" = None
    naive: Comparison | None = None

    @property
    def loses_to_naive(self) -> bool:
        return self.naive is not None and self.naive.gain < -ROUNDING


@dataclass(frozen=True)
class RuleOutcome:
    outcome: Outcome
    rule: Rule
    on_new_rows: bool = False


def decide(promote: Promote, evidence: Evidence) -> RuleOutcome:
    accepted = _accept(promote, evidence)
    # A holdout from all of history hides a drift, so a clear win on its new rows counts too.
    if accepted.outcome != "promoted" and promote.when != "never" and (new := evidence.new_rows):
        is_win = new.comparison and _better(new.comparison, least_gain(promote, new)).outcome == "promoted"
        accepted, evidence = (
            (RuleOutcome("promoted", "new_rows", True), new) if is_win else (accepted, evidence)
        )
    for rule, veto in VETOES.items() if accepted.outcome == "promoted" else ():
        # `always` overrules every score, but not a check that the spec asks for and that could not run.
        applies = accepted.rule != "always" or (rule == "suspect_rows" and evidence.change.unchecked)
        if applies and (outcome := veto(promote, evidence)):
            return RuleOutcome(outcome, rule, accepted.on_new_rows)
    return accepted


def _accept(promote: Promote, evidence: Evidence) -> RuleOutcome:
    found, change = evidence.comparison, evidence.change
    if evidence.score is None:
        return RuleOutcome("kept", "no_score")
    if promote.when == "always":
        return RuleOutcome("promoted", "always")
    if promote.when == "never":
        return RuleOutcome("kept", "never")
    if evidence.baseline is not None:
        return RuleOutcome("promoted", "first_model")
    if found is None:
        return RuleOutcome("incomparable", "incomparable")
    if promote.when == "not_worse":
        return _not_worse(found, promote.tolerance)
    if promote.when == "better" or not change.newer_data:
        return _better(found, least_gain(promote, evidence))
    if not change.same_recipe or found.shortage or found.high is None:
        return _not_worse(found, 0)
    # A logged score has no interval, so the least gain that counts is also the least loss that does.
    if evidence.self_reported:
        return _not_worse(found, least_gain(promote, evidence))
    return RuleOutcome("kept" if is_much_worse(found, evidence.metric) else "promoted", "routine")


def _better(found: Comparison, least: float) -> RuleOutcome:
    if found.gain <= ROUNDING or found.gain < least - ROUNDING:
        return RuleOutcome("kept", "better")
    is_clear = not found.shortage and found.low is not None and found.low > 0
    return RuleOutcome("promoted" if is_clear else "inconclusive", "better")


def _not_worse(found: Comparison, tolerance: float) -> RuleOutcome:
    return RuleOutcome("promoted" if found.gain >= -tolerance - ROUNDING else "kept", "not_worse")


def _floor(promote: Promote, evidence: Evidence) -> Outcome | None:
    if promote.floor is None:
        return None
    if evidence.floor_score is None:
        return "incomparable"
    score, goal = evidence.floor_score
    return "kept" if gain(score, promote.floor, goal) < 0 else None


def _slices(promote: Promote, evidence: Evidence) -> Outcome | None:
    return "kept" if evidence.baseline is None and any(map(is_clearly_worse, evidence.slices)) else None


def _suspect_rows(promote: Promote, evidence: Evidence) -> Outcome | None:
    return "incomparable" if evidence.change.unchecked else "kept" if evidence.change.suspect_rows else None


def _rollback(promote: Promote, evidence: Evidence) -> Outcome | None:
    return "kept" if evidence.change.rolled_back else None


def _baseline(promote: Promote, evidence: Evidence) -> Outcome | None:
    if evidence.naive:
        return "kept" if evidence.loses_to_naive else None
    if evidence.baseline is not False:
        return None
    return "inconclusive" if evidence.comparison and evidence.comparison.gain > ROUNDING else "kept"


VETOES: dict[Veto, Callable[[Promote, Evidence], Outcome | None]] = {
    "floor": _floor,
    "slices": _slices,
    "suspect_rows": _suspect_rows,
    "rollback": _rollback,
    "baseline": _baseline,
}


def least_gain(promote: Promote, evidence: Evidence) -> float:
    # Nothing is known of the scale of a loss, or of a user's function.
    scaled = evidence.goal == "minimize" or not (evidence.self_reported or evidence.metric in GOALS)
    unit = abs(evidence.comparison.rival) if scaled and evidence.comparison else 1
    return THRESHOLDS.min_improvement * unit if promote.min_improvement is None else promote.min_improvement


def is_clearly_worse(found: Comparison, by: float = 0) -> bool:
    return not found.shortage and found.high is not None and found.high < -by


def is_much_worse(found: Comparison, metric: str) -> bool:
    """Two fits of one recipe differ by a little, and on enough rows even that is clear."""
    return is_clearly_worse(found, much_worse_margin(found, metric))


def much_worse_margin(found: Comparison, metric: str) -> float:
    """The least fall from the rival's score that matters."""
    loss = 1 - found.rival if GOALS.get(metric) == "maximize" else abs(found.rival)
    return THRESHOLDS.much_worse * loss
