"""Boils a holdout down to what the report's plots need."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.records import PlotData
from retrainer.programs.portable.decisions import decided_by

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
    if holdout.baseline is not None:
        return PlotData()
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
    if holdout.positive in shown and len(shown) > 1:
        labels = np.array([holdout.positive])
        found |= _of_decisions(holdout, models)
    found["positive"] = holdout.classes[labels[0]] if len(labels) == 1 else ""
    if len(models) == 2:
        ours, theirs = (each.predicted == truth for each in models.values())
        found["changed"] = int((ours & ~theirs).sum()), int((theirs & ~ours).sum()), len(truth)
    found["roc"] = {
        name: _curve((truth[:, None] == labels).ravel(), each.probabilities[:, labels].ravel())
        for name, each in models.items()
        if each.probabilities is not None and len(shown) > 1
    }
    return PlotData(**found, importance_measure=measure)


def _of_decisions(holdout: Holdout, models: Mapping[str, Predictions]) -> dict[str, Any]:
    rated = {
        name: each.probabilities[:, holdout.positive]
        for name, each in models.items()
        if each.probabilities is not None
    }
    actual = holdout.truth == holdout.positive
    found: dict[str, Any] = {
        "calibration": {name: _calibration(actual, each, holdout.weights) for name, each in rated.items()}
    }
    if (chances := next(iter(models.values())).probabilities) is not None and holdout.positive is not None:
        cuts = np.linspace(0, 1, 101)[1:-1]
        decided = [Predictions(decided_by(chances, holdout.positive, cut)) for cut in cuts]
        names = ["cost"] if holdout.costs else ["precision", "recall"]
        found["thresholds"] = cuts.tolist()
        found["by_threshold"] = {
            name: [holdout.score(holdout.metric(name), each) for each in decided] for name in names
        }
    return found


def _calibration(actual: Array, rated: Array, weights: Array | None) -> tuple[list[float], list[float]]:
    weights = np.ones(len(rated)) if weights is None else weights
    tenths = np.searchsorted(np.sort(rated), rated) * 10 // len(rated)
    total = np.bincount(tenths, weights)
    said, were = (
        np.bincount(tenths, each * weights)[total > 0] / total[total > 0] for each in (rated, actual)
    )
    return said.round(4).tolist(), were.round(4).tolist()


def _curve(positive: Array, probabilities: Array) -> tuple[list[float], list[float]]:
    steps = np.unique(-probabilities, return_inverse=True)[1]
    false, true = (
        np.append(0, np.bincount(steps, side).cumsum() / side.sum()) for side in (~positive, positive)
    )
    kept = np.unique(np.linspace(0, len(false) - 1, _POINTS).astype(int))
    return false[kept].round(4).tolist(), true[kept].round(4).tolist()
