"""The champion's own score on the new rows, beside what was expected of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from retrainer.core.evaluation.degradation import (
    LiveScore,
    expected_from_holdout,
    expected_from_record,
    has_degraded,
)
from retrainer.core.evaluation.thresholds import THRESHOLDS
from retrainer.core.formatting import describe_metric, rounded
from retrainer.core.new_rows.batch import Scored
from retrainer.core.records import ChampionOnNewRows, NewRows
from retrainer.training.catalog.metrics import metric_named
from retrainer.training.monitoring.live_score import live_score


@dataclass(frozen=True)
class Standing:
    champion: ChampionOnNewRows
    skill: float | None
    notice: str


def standing_of(
    new: Scored,
    reference: Scored,
    rows: int,
    asked: str,
    floor: float | None,
    earlier: Sequence[NewRows],
    version: int | None = None,
) -> Standing | None:
    """`earlier` holds the checks that earlier champions passed, oldest first. None if there is no score."""
    live, before = score_of(new, asked), score_of(reference, asked)
    if live.score is None or before.score is None:
        return None
    record = [
        (e.champion.score, e.skill)
        for e in earlier
        if e.champion and e.champion.metric == live.metric and e.skill is not None
    ]
    usual = expected_from_record(live.metric, record) or expected_from_holdout(
        live.metric, before.score, before.skill()
    )
    expected, notice = usual.score if usual else before.score, ""
    if degraded := has_degraded(live, usual, floor if live.metric == asked else None):
        source = "earlier periods" if usual and usual.from_record else "its holdout"
        why = (
            f"where {rounded(expected)} was expected from {source}"
            if has_degraded(live, usual, None)
            else f"which misses promote.floor ({floor:g})"
        )
        scored = f"{describe_metric(live.metric)} {rounded(live.score)} on the {rows:,} new rows"
        notice = (
            f"{f'Version {version}' if version else 'The champion'} has degraded: it scores {scored}, {why}."
        )
    found = ChampionOnNewRows(
        rows=rows, score=live.score, expected=expected, metric=live.metric, degraded=degraded, version=version
    )
    counts = math.isfinite(live.skill()) and live.rows >= THRESHOLDS.min_rows
    return Standing(found, live.skill() if counts else None, notice)


def score_of(scored: Scored, metric: str) -> LiveScore:
    found = live_score(scored.holdout.with_predictions(scored.predictions), metric_named(metric))
    known = {name: value for name, value in (found or {}).items() if name not in ("low", "high")}
    return LiveScore(**known) if found else LiveScore(metric, len(scored.truth))
