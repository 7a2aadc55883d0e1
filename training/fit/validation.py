"""Scores a table of predictions on validation rows, by the metrics in `catalog/metrics.py`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..catalog.weighted_rows import WeightedRows
from ..common.cells import canonical_label, is_number
from ..scoring.predictions import PREDICTION, PROBABILITY


def score(
    task: str, truth: Iterable[Any], predictions: pd.DataFrame, only: Collection[str] | None = None
) -> dict[str, float]:
    """Every metric of the task that these predictions allow, or `only` some. Undefined ones are left out."""
    if task == "regression":
        rows = WeightedRows(np.asarray(list(truth), dtype=np.float64), _numbers(predictions[PREDICTION]))
    else:
        rows = _classified(truth, predictions)
    return rows.all_scores(only)


def _classified(truth: Iterable[Any], predictions: pd.DataFrame) -> WeightedRows:
    actual, predicted = _labels(truth), _labels(predictions[PREDICTION])
    classes = sorted(
        {*actual, *predicted}, key=lambda label: (float(label) if is_number(label) else 0, label)
    )
    columns = {
        canonical_label(name.removeprefix(PROBABILITY)): _numbers(predictions[name])
        for name in predictions.columns
        if name.startswith(PROBABILITY)
    }
    probabilities = None
    if columns and all(np.isfinite(column).all() for column in columns.values()):
        probabilities = np.column_stack([columns.get(label, np.zeros(len(actual))) for label in classes])
    position = pd.Index(classes).get_indexer
    return WeightedRows(
        position(pd.Index(actual)), position(pd.Index(predicted)), probabilities, len(classes)
    )


def _labels(values: Iterable[Any]) -> np.ndarray[Any, Any]:
    text = pd.Series([str(value) for value in values])
    return text.map({value: canonical_label(value) for value in text.unique()}).to_numpy(dtype=object)


def _numbers(column: pd.Series[Any]) -> np.ndarray[Any, Any]:
    return pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64)
