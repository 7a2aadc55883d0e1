"""Boils a holdout down to what the report's plots need."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from retrainer.core.evaluation.holdout import Array, Holdout, Predictions
from retrainer.core.records import PlotData

_POINTS = 200
_CLASSES = 12
_FEATURES = 15


def plot_data_of(
    holdout: Holdout, models: Mapping[str, Predictions], importance: Mapping[str, Any]
) -> PlotData:
    """The first of `models` is the challenger."""
    answers, truth, rises = next(iter(models.values())), holdout.truth, importance.get("rises", {})
    measure = importance.get("measure", "")
    if len(rises) < importance.get("columns", 0):
        measure += f", for the first {len(rises)} of {importance['columns']} columns"
    found: dict[str, Any] = {
        "importance": {n: rises[n] for n in sorted(rises, key=lambda n: -rises[n])[:_FEATURES]}
    }
    if not holdout.classes:
        rows = np.flatnonzero(np.isfinite(answers.predicted))
        rows = np.random.RandomState(0).permutation(rows)[: 2 * _POINTS]
        found["residuals"] = answers.predicted[rows].tolist(), (truth - answers.predicted)[rows].tolist()
        return PlotData(**found, importance_measure=measure)
    counts = np.bincount(truth, minlength=len(holdout.classes))
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(_CLASSES, np.count_nonzero(counts))])
    found["classes"] = [holdout.classes[place] for place in shown]
    found["confusion"] = [
        np.bincount(answers.predicted[truth == place], minlength=len(counts))[shown].tolist()
        for place in shown
    ]
    # With more than two classes, every class against the rest, pooled.
    labels = shown[-1:] if len(shown) == 2 else shown
    found["roc"] = {
        name: _curve((truth[:, None] == labels).ravel(), each.probabilities[:, labels].ravel())
        for name, each in models.items()
        if each.probabilities is not None and len(shown) > 1
    }
    return PlotData(**found, importance_measure=measure)


def _curve(positive: Array, probabilities: Array) -> tuple[list[float], list[float]]:
    steps = np.unique(-probabilities, return_inverse=True)[1]
    false, true = (
        np.append(0, np.bincount(steps, side).cumsum() / side.sum()) for side in (~positive, positive)
    )
    kept = np.unique(np.linspace(0, len(false) - 1, _POINTS).astype(int))
    return false[kept].round(4).tolist(), true[kept].round(4).tolist()
