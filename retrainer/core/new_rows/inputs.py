"""The check `new_inputs`: whether a feature that matters has changed its unit, its codes or its blanks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrainer.core.evaluation.holdout import Array
from retrainer.core.new_rows.batch import Batch, span_of, stretches
from retrainer.core.records import Finding
from retrainer.training.checks.anomalies import EXCESS

# A feature matters if shuffling it raises the champion's loss by this share.
_MATTERS = 0.02
_MIN_ROWS = 10
_SHOWN = 8
_KINDS = {
    "blank": "is blank",
    "codes": "has values that the champion never saw",
    "high": "is far above its usual range",
    "low": "is far below its usual range",
    "stuck": "has one and the same value",
}


@dataclass(frozen=True)
class BrokenColumn:
    """`rows` are the numbers of the new rows whose cell is odd, and `span` adds those between them."""

    name: str
    kind: str
    usual: float
    importance: float
    rows: Array
    span: Array

    @property
    def matters(self) -> bool:
        return self.importance >= _MATTERS


def broken_columns(batch: Batch, rows: Array) -> list[BrokenColumn]:
    """Among these new rows, the most important first."""
    anomalies = enumerate(batch.summary.get("anomalies", ()))
    found = filter(
        None, (_broken(each, (batch.marks[str(n)] == "1").to_numpy(), rows) for n, each in anomalies)
    )
    # A column that is both stuck and too high is named once.
    worst = {each.name: each for each in sorted(found, key=lambda each: len(each.rows))}
    return sorted(worst.values(), key=lambda each: -each.importance)


def input_finding(batch: Batch, broken: list[BrokenColumn], *, harmful: bool) -> Finding:
    span = np.unique(np.concatenate([each.span for each in broken if each.matters]))
    said = [
        f"{each.name!r} {_KINDS[each.kind]} in {share:.0%} (usually {each.usual:.0%})"
        for each in broken
        if (share := np.isin(span, each.rows).mean())
    ]
    more = f", and {len(said) - _SHOWN} more columns are odd" * (len(said) > _SHOWN)
    text = f"Inputs have changed in {batch.describe(span)}: {', '.join(said[:_SHOWN])}{more}."
    return Finding(check="new_inputs", text=text, harmful=harmful)


def _broken(anomaly: dict[str, Any], odd: Array, rows: Array) -> BrokenColumn | None:
    usual = anomaly["usual"]

    def fails(stretch: Array) -> bool:
        margin = max(EXCESS, 4 * math.sqrt(usual * (1 - usual) / max(1, len(stretch))))
        return bool(odd[stretch].sum() >= max(_MIN_ROWS, (usual + margin) * len(stretch)))

    if not (failed := list(filter(fails, stretches(rows)))):
        return None
    span = span_of(rows, failed)
    chosen = span[odd[span]]
    # With no time to measure it, a column is taken to matter.
    importance = _MATTERS if anomaly["importance"] is None else anomaly["importance"]
    span = span[(span >= chosen[0]) & (span <= chosen[-1])]
    return BrokenColumn(anomaly["column"], anomaly["kind"], usual, importance, chosen, span)
