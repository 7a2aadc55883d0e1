"""The gate: one test of acceptance for each mode, and then the vetoes in order. A pure function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.recipe import Change
from retrainer.core.evaluation.thresholds import THRESHOLDS
from retrainer.core.records import Comparison, Outcome
from retrainer.core.spec.schema import Promote
from retrainer.training.catalog.metrics import GOALS, Goal

# Sums of the same numbers in another order can differ by this much.
ROUNDING = 1e-12


class Rule(Enum):
    NO_SCORE = auto()
    INCOMPARABLE = auto()
    # The tests of acceptance.
    ALWAYS = auto()
    NEVER = auto()
    FIRST_MODEL = auto()
    BETTER = auto()
    NOT_WORSE = auto()
    ROUTINE = auto()
    NEW_ROWS = auto()
    # The vetoes.
    FLOOR = auto()
    SLICES = auto()
    SUSPECT_ROWS = auto()
    ROLLBACK = auto()
    BASELINE = auto()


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


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    rule: Rule
    on_new_rows: bool = False


def decide(promote: Promote, evidence: Evidence) -> Decision:
    accepted = _accept(promote, evidence)
    if accepted.outcome != "promoted":
        # A holdout from all of history hides a drift, so a clear win on its new rows counts too.
        if accepted.rule is Rule.NEVER or not _wins_on_new_rows(promote, evidence):
            return accepted
        accepted, evidence = (
            Decision("promoted", Rule.NEW_ROWS, on_new_rows=True),
            evidence.new_rows or evidence,
        )
    # `always` overrules every score, but not a check that the spec asks for and that could not run.
    rules = (
        list(VETOES)
        if accepted.rule is not Rule.ALWAYS
        else [Rule.SUSPECT_ROWS]
        if evidence.change.unchecked
        else []
    )
    vetoes = (
        Decision(outcome, rule, accepted.on_new_rows)
        for rule in rules
        if (outcome := VETOES[rule](promote, evidence))
    )
    return next(vetoes, accepted)


def _accept(promote: Promote, evidence: Evidence) -> Decision:
    found, change = evidence.comparison, evidence.change
    if evidence.score is None:
        return Decision("kept", Rule.NO_SCORE)
    if promote.when == "always":
        return Decision("promoted", Rule.ALWAYS)
    if promote.when == "never":
        return Decision("kept", Rule.NEVER)
    if evidence.baseline is not None:
        return Decision("promoted", Rule.FIRST_MODEL)
    if found is None:
        return Decision("incomparable", Rule.INCOMPARABLE)
    if promote.when == "not_worse":
        return _not_worse(found, promote.tolerance)
    if promote.when == "better" or not change.newer_data:
        return _better(found, least_gain(promote, evidence))
    if not change.same_recipe or found.shortage or found.high is None:
        return _not_worse(found, 0)
    # A logged score has no interval, so the least gain that counts is also the least loss that does.
    if evidence.self_reported:
        return _not_worse(found, least_gain(promote, evidence))
    return Decision("kept" if is_much_worse(found, evidence.metric) else "promoted", Rule.ROUTINE)


def _better(found: Comparison, least: float) -> Decision:
    if found.gain <= ROUNDING or found.gain < least - ROUNDING:
        return Decision("kept", Rule.BETTER)
    is_clear = not found.shortage and found.low is not None and found.low > 0
    return Decision("promoted" if is_clear else "inconclusive", Rule.BETTER)


def _wins_on_new_rows(promote: Promote, evidence: Evidence) -> bool:
    if (new := evidence.new_rows) is None or new.comparison is None:
        return False
    return _better(new.comparison, least_gain(promote, new)).outcome == "promoted"


def _not_worse(found: Comparison, tolerance: float) -> Decision:
    return Decision("promoted" if found.gain >= -tolerance - ROUNDING else "kept", Rule.NOT_WORSE)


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
    if evidence.baseline is not False:
        return None
    return "inconclusive" if evidence.comparison and evidence.comparison.gain > ROUNDING else "kept"


VETOES: dict[Rule, Callable[[Promote, Evidence], Outcome | None]] = {
    Rule.FLOOR: _floor,
    Rule.SLICES: _slices,
    Rule.SUSPECT_ROWS: _suspect_rows,
    Rule.ROLLBACK: _rollback,
    Rule.BASELINE: _baseline,
}


def least_gain(promote: Promote, evidence: Evidence) -> float:
    if promote.min_improvement is not None:
        return promote.min_improvement
    # Nothing is known of the scale of a loss, or of a user's function.
    scaled = evidence.goal == "minimize" or not (evidence.self_reported or evidence.metric in GOALS)
    return THRESHOLDS.min_improvement * (
        abs(evidence.comparison.rival) if scaled and evidence.comparison else 1
    )


def is_clearly_worse(found: Comparison, by: float = 0) -> bool:
    return not found.shortage and found.high is not None and found.high < -by


def is_much_worse(found: Comparison, metric: str) -> bool:
    """Two fits of one recipe differ by a little, and on enough rows even that is clear."""
    loss = 1 - found.rival if GOALS.get(metric) == "maximize" else abs(found.rival)
    return is_clearly_worse(found, THRESHOLDS.much_worse * loss)
