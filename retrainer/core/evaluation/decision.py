"""What the gate is given of its rival, and what it returns. A decision names the rule that made it."""

from dataclasses import dataclass
from enum import Enum, auto

from retrainer.core.evaluation.holdout import Predictions
from retrainer.core.records import Comparison, Outcome


class Rule(Enum):
    """What decided."""

    # Whatever the rival scores.
    NO_FINITE_SCORE = auto()
    PROMOTE_WHEN = auto()
    FLOOR_UNMEASURABLE = auto()
    BELOW_FLOOR = auto()
    SUSPECT_ROWS = auto()
    # Against the champion.
    INCOMPARABLE = auto()
    NO_WORSE = auto()
    WITHIN_TOLERANCE = auto()
    WORSE = auto()
    NEWER_AND_NO_WORSE = auto()
    NOT_CLEARLY_WORSE = auto()
    CLEARLY_WORSE = auto()
    NO_BETTER = auto()
    SMALL_GAIN = auto()
    TOO_FEW_ROWS = auto()
    MAYBE_CHANCE = auto()
    CLEARLY_BETTER = auto()
    REPORTED_BETTER = auto()
    BETTER_ON_NEW_ROWS = auto()
    WORSE_ON_NEW_ROWS = auto()
    WORSE_ON_OLD_ROWS = auto()
    WORSE_SINCE_DRIFT = auto()
    WORSE_ON_SLICE = auto()
    # With no champion.
    FIRST_MODEL = auto()
    FIRST_BY_SECOND_OPINION = auto()
    CONSTANT_UNSCORED = auto()
    LEARNED_NOTHING = auto()


@dataclass(frozen=True)
class Ruling:
    """An outcome and its rule, with the comparison or the limit that the rule went by."""

    outcome: Outcome
    rule: Rule
    comparison: Comparison | None = None
    limit: float | None = None

    @property
    def promotes(self) -> bool:
        return self.outcome == "promoted"


@dataclass(frozen=True)
class Rival:
    """The champion, or with no `version` a constant predictor. One with no predictions has a reason."""

    version: int | None
    predictions: Predictions | None
    incomparable: str | None = None


@dataclass(frozen=True)
class Decision:
    """The gate's result.

    Attributes:
        ruling: What the scores and the spec's `promote` say.
        metric: The metric that decided. It stands in for the one asked for if a model gives no probabilities.
        challenger: The challenger's score, if it is finite.
        rival: The score of the champion or the constant, if there is one.
        comparisons: On the holdout, then on its new rows and its slices.
        on_new_rows: The challenger won on the new rows alone.
        rolled_back: The rolled-back version whose recipe keeps out a challenger that would have won.
    """

    ruling: Ruling
    metric: str
    challenger: float | None = None
    rival: float | None = None
    comparisons: tuple[Comparison, ...] = ()
    on_new_rows: bool = False
    rolled_back: int | None = None

    @property
    def outcome(self) -> Outcome:
        return "kept" if self.rolled_back else self.ruling.outcome
