"""The champion's own score on the new rows, beside what was expected of it."""

import math
from collections.abc import Sequence
from typing import Any

from retrainer.core.evaluation import degradation
from retrainer.core.evaluation.degradation import LiveScore, has_degraded
from retrainer.core.evaluation.thresholds import THRESHOLDS
from retrainer.core.formatting import describe_metric, rounded
from retrainer.core.new_rows.batch import Scored
from retrainer.core.records import ChampionOnNewRows, NewRows
from retrainer.training.catalog.metrics import metric_named
from retrainer.training.monitoring.live_score import live_score


def standing_of(
    live: LiveScore,
    before: LiveScore,
    rows: int,
    floor: float | None,
    earlier: Sequence[NewRows],
    version: int | None = None,
) -> dict[str, Any]:
    """Fields of `NewRows`. `before` is on its holdout, and `earlier` are the checks that led to it."""
    if live.score is None or before.score is None:
        return {}
    known = [(e.champion, e.skill) for e in earlier if e.champion and e.skill is not None]
    record = [(each.score, skill) for each, skill in known if each.metric == live.metric]
    usual = degradation.expected_from_record(live.metric, record)
    usual = usual or degradation.expected_from_holdout(live.metric, before.score, before.skill())
    expected, why = usual.score if usual else before.score, ""
    if usual and has_degraded(live, usual, None):
        source = "earlier periods" if usual.from_record else "its holdout"
        why = f"where {rounded(expected)} was expected from {source}"
    elif has_degraded(live, None, floor):
        why = f"which misses promote.floor ({floor:g})"
    who = f"Version {version}" if version else "The champion"
    scored = f"{describe_metric(live.metric)} {rounded(live.score)} on the {rows:,} new rows"
    facts = {"rows": rows, "score": live.score, "expected": expected, "metric": live.metric}
    return {
        "champion": ChampionOnNewRows.model_validate(facts | {"degraded": bool(why), "version": version}),
        "skill": live.skill() if math.isfinite(live.skill()) and live.rows >= THRESHOLDS.min_rows else None,
        "notice": why and f"{who} has degraded: it scores {scored}, {why}.",
    }


def score_of(scored: Scored, metric: str) -> LiveScore:
    found = live_score(scored.holdout.with_predictions(scored.predictions), metric_named(metric)) or {}
    known = {name: value for name, value in found.items() if name not in ("low", "high")}
    return LiveScore(**known) if found else LiveScore(metric, len(scored.truth))
