"""What a backtest finds. These keys are the output of `retrainer backtest --json`."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from retrainer.core.records import ChampionOnNewRows, Outcome, Record

# Only a forecast has the last.
Policy = Literal["spec", "always", "never", "seasonal_naive"]
POLICIES: tuple[Policy, ...] = get_args(Policy)[:3]


class Retrain(Record):
    """One retrain, and the rows that came after it.

    Attributes:
        start: The retrain had the rows up to this time.
        end: Its models are scored on the later rows, up to this time.
        rows: How many of those there are.
        outcome: The outcome of the spec's run, or `stopped` if a check stopped it.
        reason: Why, in words.
        challenger: The score that the run reported for its challenger.
        version: The spec's champion afterwards, if it has one.
        champion_on_new_rows: As in a run's result.
        fits: How many models the spec's run fitted, with its trials and its refit.
        scores: The score of each policy's model. None where it has no model, or these rows allow no score.
        unscored: Why no model was scored on these rows, if none was.
    """

    start: str
    end: str
    rows: int
    outcome: Outcome | Literal["stopped"]
    reason: str
    challenger: float | None = None
    version: int | None = None
    champion_on_new_rows: ChampionOnNewRows | None = None
    fits: int = 0
    scores: dict[Policy, float | None] = Field(default_factory=lambda: dict.fromkeys(POLICIES))
    unscored: str = ""


class Backtest(Record):
    """A spec's history, replayed.

    Attributes:
        metric: What the scores measure.
        policies: The mean score of each policy, over the periods in which all have one.
        fits: How many models each policy fitted.
        periods: Each retrain, oldest first.
        report: The HTML report.
    """

    metric: str
    policies: dict[Policy, float | None]
    fits: dict[Policy, int]
    periods: tuple[Retrain, ...]
    report: Path


def summarise(metric: str, periods: Sequence[Retrain], report: Path) -> Backtest:
    complete = [each.scores for each in periods if None not in each.scores.values()]
    policies = max((each.scores for each in periods), key=len)
    complete = [each for each in complete if len(each) == len(policies)]
    shipped = sum(not each.unscored for each in periods)
    fits: dict[Policy, int] = {
        "spec": sum(e.fits for e in periods),
        "always": shipped,
        "never": min(1, shipped),
    }
    return Backtest(
        metric=metric,
        policies={p: statistics.fmean(s[p] or 0 for s in complete) if complete else None for p in policies},
        fits=dict.fromkeys(policies, 0) | fits,
        periods=tuple(periods),
        report=report,
    )
