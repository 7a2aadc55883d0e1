"""Judges each period. A pure function of what was measured, so late labels and corrections need no care."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta

from retrainer.core.gate.degradation import Expectation, LiveScore, expected_from_record, has_degraded
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records import Health, Period

# Only a version's first periods show what is normal. Later ones would let a slow decline lower the bar.
_FRESH_PERIODS = 4
_LABELS_ARRIVE = timedelta(days=180)


def judge_periods(
    periods: Sequence[Period],
    holdouts: Mapping[int, Expectation],
    floors: Mapping[str, float] | None = None,
    originals: Mapping[int, int] | None = None,
) -> list[Period]:
    """`holdouts` has what each version's holdout leads one to expect, and `floors` is by metric.

    `originals` has, for a version that restores another, that other one.
    """
    judged: list[Period] = []
    fresh: list[Period] = []
    degraded: dict[int, bool] = {}
    for period in sorted(periods, key=lambda each: (each.start, each.version)):
        if not (usual := holdouts.get(period.version)) or not usual.is_fixed:
            usual = _from_periods(period, fresh, originals or {}) or usual
        usual = usual if usual and usual.metric == period.metric else None
        # Where only some rows ever get a label, as with loans that were granted, that is all there will be.
        old = [each.labelled_share for each in judged if period.start - each.start >= _LABELS_ARRIVE]
        if old and max(old) < 1.25 * period.labelled_share:
            period = period.model_copy(update={"partial": False})
        is_scored = (
            period.score is not None and period.scored_rows >= THRESHOLDS.min_rows and not period.partial
        )
        status: Health = "ok" if is_scored else "no_data"
        floor = (floors or {}).get(period.metric)
        if has_broken_inputs(period):
            # Its score says nothing of the model.
            status = "suspect_inputs"
        elif status == "ok":
            was = degraded.get(period.version, False)
            degraded[period.version] = now = has_degraded(_live(period), usual, floor, was=was)
            status = "degraded" if now else status
        source = "periods" if usual and usual.from_record else "holdout"
        update = {"status": status, "expected": usual and usual.score, "expected_from": source, "beaten": ""}
        judged.append(period := period.model_copy(update=update))
        is_early = sum(each.version == period.version for each in judged) <= _FRESH_PERIODS
        if is_early and status in ("ok", "degraded") and math.isfinite(_live(period).skill()):
            fresh.append(period)
    return judged


def has_broken_inputs(period: Period) -> bool:
    return any(each.matters for each in period.columns)


def _from_periods(
    period: Period, fresh: Sequence[Period], originals: Mapping[int, int]
) -> Expectation | None:
    """A model that was poor from its start is no yardstick for itself. For its successor it is."""
    model = originals.get(period.version, period.version)
    earlier = [
        each
        for each in fresh
        if each.start < period.start
        and each.metric == period.metric
        and (each.status == "ok" or originals.get(each.version, each.version) != model)
    ][-THRESHOLDS.max_periods :]
    return expected_from_record(period.metric, [(each.score or 0, _live(each).skill()) for each in earlier])


def _live(period: Period) -> LiveScore:
    return LiveScore(
        period.metric,
        period.scored_rows,
        period.score,
        period.chance,
        period.error,
        period.goal,
        period.perfect,
    )
