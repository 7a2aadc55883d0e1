"""Scores a table of predictions on validation rows, by the metrics in `catalog/metrics.py`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..catalog.metrics import THRESHOLD
from ..catalog.objective import Objective
from ..catalog.own_metric import MetricFunction
from ..catalog.weighted_rows import WeightedRows
from ..portable.cells.canonical import canonical_label, sorted_classes
from ..scoring.predictions import PREDICTION, PROBABILITY
from .threshold import best_threshold


def score(
    task: str,
    truth: Iterable[Any],
    predictions: pd.DataFrame,
    only: Collection[str] | None = None,
    objective: Objective | None = None,
    weights: Any = None,
) -> dict[str, float]:
    """Every metric of the task that these predictions allow, or `only` some. Undefined ones are left out.

    If the objective asks for a threshold, the decisions are made by that, and it is among the results.
    """
    objective, classes, chosen = objective or Objective(), list[str](), {}
    if task == "regression":
        rows = WeightedRows(np.asarray(list(truth), dtype=np.float64), _numbers(predictions[PREDICTION]))
    else:
        rows, classes = _classified(truth, predictions, objective.positive)
    rows = replace(rows, costs=objective.costs, row_weights=weights)
    if rows.probabilities is not None and rows.classes == 2 and objective.threshold is not None:
        positive = classes.index(str(objective.positive))
        rated, cut = rows.probabilities[:, positive], objective.threshold
        found = (
            best_threshold(rows.truth == positive, rated, weights, cut, rows.costs)
            if isinstance(cut, str)
            else cut
        )
        if found is not None:
            rows = replace(rows, predicted=np.where(rated >= found, positive, 1 - positive))
            chosen[THRESHOLD] = found
    if objective.function and (only is None or objective.function.name in only):
        own = MetricFunction(**vars(objective.function))
        chosen[own.name] = own.score(rows, classes)
    return rows.all_scores(only) | chosen


def _classified(
    truth: Iterable[Any], predictions: pd.DataFrame, positive: str | None
) -> tuple[WeightedRows, list[str]]:
    actual, predicted = _labels(truth), _labels(predictions[PREDICTION])
    columns = {
        canonical_label(name.removeprefix(PROBABILITY)): _numbers(predictions[name])
        for name in predictions.columns
        if name.startswith(PROBABILITY)
    }
    classes = sorted_classes([*actual, *predicted, *columns, *filter(None, [positive])])
    probabilities = None
    if columns and all(np.isfinite(column).all() for column in columns.values()):
        probabilities = np.column_stack([columns.get(label, np.zeros(len(actual))) for label in classes])
    position = pd.Index(classes).get_indexer
    rows = WeightedRows(
        position(pd.Index(actual)), position(pd.Index(predicted)), probabilities, len(classes)
    )
    return replace(rows, positive=classes.index(positive) if positive else None), classes


def _labels(values: Iterable[Any]) -> np.ndarray[Any, Any]:
    text = pd.Series([str(value) for value in values])
    return text.map({value: canonical_label(value) for value in text.unique()}).to_numpy(dtype=object)


def _numbers(column: pd.Series[Any]) -> np.ndarray[Any, Any]:
    return pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64)
