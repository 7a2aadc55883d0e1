"""The check `new_inputs`: whether a feature that matters has changed its unit, its codes or its blanks."""

import numpy as np

from retrainer.core.evaluation.holdout import Array
from retrainer.core.new_rows.batch import Batch
from retrainer.core.records import Finding
from retrainer.training.checks.broken_columns import (
    BrokenColumn,
    broken_column,
    by_importance,
    describe_columns,
)


def broken_columns(batch: Batch, rows: Array) -> list[BrokenColumn]:
    """Among these new rows, the most important first."""
    anomalies = enumerate(batch.summary.get("anomalies", ()))
    return by_importance(
        broken_column(each, (batch.marks[str(n)] == "1").to_numpy(), rows) for n, each in anomalies
    )


def input_finding(batch: Batch, broken: list[BrokenColumn], *, harmful: bool) -> Finding:
    span = np.unique(np.concatenate([each.span for each in broken if each.matters]))
    said = describe_columns(
        (each.name, each.kind, share, each.usual)
        for each in broken
        if (share := np.isin(span, each.rows).mean())
    )
    text = f"Inputs have changed in {batch.describe(span)}: {said}."
    return Finding(check="new_inputs", text=text, harmful=harmful)
