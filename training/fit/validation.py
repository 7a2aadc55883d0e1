"""Scores predictions of validation rows by the table of metrics, and chooses how to decide among classes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from ...metrics.objective import Objective
from ...metrics.own_metric import MetricFunction
from ...metrics.table import BALANCE, THRESHOLD
from ...metrics.weighted_rows import WeightedRows
from ...portable.cells.canonical import canonical_label, sorted_classes
from ...portable.decisions import balanced_by, decided_by
from ...scoring.predictions import PREDICTION, PROBABILITY
from .learner import Matrix

_LEAST = 1e-9
# Enough to keep the slope finite where the classes separate.
_REGULARISATION = 100.0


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
    if rows.probabilities is not None and objective.threshold is not None:
        positive = classes.index(str(objective.positive))
        rated, cut = rows.probabilities[:, positive], objective.threshold
        found = (
            best_threshold(rows.truth == positive, rated, weights, cut, rows.costs)
            if isinstance(cut, str)
            else cut
        )
        if found is not None:
            rows = replace(rows, predicted=decided_by(rows.probabilities, positive, found))
            chosen[THRESHOLD] = found
    elif rows.probabilities is not None and objective.balance:
        rows, chosen[BALANCE] = _balanced(rows, objective.balance)
    if objective.function and (only is None or objective.function.name in only):
        own = MetricFunction(**vars(objective.function))
        chosen[own.name] = own.score(rows, classes)
    return rows.all_scores(only) | chosen


def _balanced(rows: WeightedRows, metric: str) -> tuple[WeightedRows, float]:
    """The rows with the decisions that suit the metric, and their balance. Only F1 needs a search."""
    assert rows.probabilities is not None
    shares = np.average(rows.probabilities, axis=0, weights=rows.row_weights)
    tried = [
        (replace(rows, predicted=balanced_by(rows.probabilities, shares, balance)), balance)
        for balance in ((0, 0.25, 0.5, 0.75) if metric == "f1" else (1,))
    ]
    return max(tried, key=lambda each: each[0].all_scores([metric]).get(metric, 0))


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


def best_threshold(
    actual: Matrix, rated: Matrix, weights: Matrix | None, metric: str, costs: Sequence[float] | None
) -> float | None:
    """`actual` says which validation rows are positive, and `rated` how likely the model thinks each is.

    The cut that does best on the labels themselves is mostly luck. So Platt scaling gives each row its real
    chance of being positive, and the cut is the one that does best in expectation. None for one class.
    """
    weights = np.ones(len(actual)) if weights is None else weights
    if not (weights[actual].sum() > 0 < weights[~actual].sum()):
        return None
    odds = logit(np.clip(rated, _LEAST, 1 - _LEAST))[:, None]
    chance = LogisticRegression(C=_REGULARISATION).fit(odds, actual, weights).predict_proba(odds)[:, 1]
    yes, no = weights * chance, weights * (1 - chance)
    alarms, recall, cuts = roc_curve(
        np.repeat([True, False], len(rated)),
        np.tile(rated, 2),
        sample_weight=np.concatenate([yes, no]),
        drop_intermediate=False,
    )
    found, missed, false = recall * yes.sum(), (1 - recall) * yes.sum(), alarms * no.sum()
    if metric == "cost":
        assert costs is not None
        merit = -costs[0] * missed - costs[1] * false
    else:
        merit = 2 * found / (2 * found + missed + false) if metric == "f1" else recall - alarms
    # Halfway to the next row, which matters where the classes lie far apart.
    edges = np.concatenate([[1], cuts[1:], [0]])
    return float(edges[(best := int(merit.argmax())) : best + 2].mean())
