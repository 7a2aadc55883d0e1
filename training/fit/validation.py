"""Scores predictions of validation rows by the metrics in `catalog/metrics.py`, and chooses a threshold."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from ...common.errors import InputError
from ...metrics.objective import Objective
from ...metrics.own_metric import MetricFunction
from ...metrics.table import THRESHOLD
from ...metrics.weighted_rows import WeightedRows
from ...portable.cells.canonical import canonical_label, sorted_classes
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


def with_threshold(model: Any, threshold: float, positive: Any) -> Any:
    """The fitted pipeline, whose last step now decides by the threshold. Its probabilities are the same."""
    try:
        from sklearn.frozen import FrozenEstimator
        from sklearn.model_selection import FixedThresholdClassifier
    except ImportError:
        raise InputError(
            "A threshold needs scikit-learn 1.6 or newer.", "Raise it, or set promote.threshold to 0.5."
        ) from None
    name, last = model.steps[-1]
    deciding = FixedThresholdClassifier(
        FrozenEstimator(last), threshold=threshold, pos_label=positive, response_method="predict_proba"
    )
    # A frozen estimator learns nothing from these rows.
    model.steps[-1] = name, deciding.fit(np.zeros((2, 1)), last.classes_)
    return model
