"""Scores predictions. A test holds the gate's own sums to the same numbers."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from ..common.cells import canonical_label, is_number
from ..scoring.predictions import PREDICTION, PROBABILITY

# Keeps the loss finite for a class that the model rules out, or has never seen.
_LEAST_PROBABILITY = 1e-15


def score(
    task: str, truth: Iterable[Any], predictions: pd.DataFrame, only: Collection[str] | None = None
) -> dict[str, float]:
    """Every metric of the task that these predictions allow, or `only` some. Undefined ones are left out."""
    with warnings.catch_warnings():
        # scikit-learn warns about each class that only one side holds.
        warnings.simplefilter("ignore")
        measures = _regression(truth, predictions) if task == "regression" else _classes(truth, predictions)
        scores = {name: measure() for name, measure in measures.items() if only is None or name in only}
    return {name: float(value) for name, value in scores.items() if math.isfinite(value)}


def _regression(truth: Iterable[Any], predictions: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    actual = np.asarray(list(truth), dtype=np.float64)
    predicted = _numbers(predictions[PREDICTION])
    if not np.isfinite(predicted).all():
        return {}
    return {
        "rmse": lambda: math.sqrt(metrics.mean_squared_error(actual, predicted)),
        "mae": lambda: metrics.mean_absolute_error(actual, predicted),
        "r2": lambda: metrics.r2_score(actual, predicted),
    }


def _classes(truth: Iterable[Any], predictions: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    actual, predicted = _labels(truth), _labels(predictions[PREDICTION])
    present = sorted(set(actual), key=lambda label: (float(label) if is_number(label) else 0, label))
    averaged = present[-1:] if len(present) == 2 else present
    measures: dict[str, Callable[[], Any]] = {
        "accuracy": lambda: metrics.accuracy_score(actual, predicted),
        "balanced_accuracy": lambda: metrics.balanced_accuracy_score(actual, predicted),
        "f1": lambda: metrics.f1_score(actual, predicted, labels=averaged, average="macro", zero_division=0),
    }
    probabilities = {
        canonical_label(name.removeprefix(PROBABILITY)): _numbers(predictions[name])
        for name in predictions.columns
        if name.startswith(PROBABILITY)
    }
    if not probabilities or not all(np.isfinite(column).all() for column in probabilities.values()):
        return measures
    chance = {label: probabilities.get(label, np.zeros(len(actual))) for label in present}
    of_truth = sum(np.where(actual == label, chance[label], 0) for label in present)
    measures["log_loss"] = lambda: -np.log(np.clip(of_truth, _LEAST_PROBABILITY, 1)).mean()
    if len(present) > 1:
        measures["roc_auc"] = lambda: np.mean(
            [metrics.roc_auc_score(actual == c, chance[c]) for c in averaged]
        )
    return measures


def _labels(values: Iterable[Any]) -> np.ndarray[Any, Any]:
    text = pd.Series([str(value) for value in values])
    return text.map({value: canonical_label(value) for value in text.unique()}).to_numpy(dtype=object)


def _numbers(column: pd.Series[Any]) -> np.ndarray[Any, Any]:
    return pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64)
