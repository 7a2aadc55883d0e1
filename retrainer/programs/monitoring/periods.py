"""Measures the rows that one version served in one period. It decides nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..checks.odd_cells import distribution_in
from ..common.clean_csv import numbers_of
from ..common.errors import InputError
from ..metrics.own_metric import MetricFunction
from ..metrics.table import metric_named
from ..metrics.weighted_rows import WeightedRows
from ..scoring.forecasts import ANSWERS
from ..scoring.prediction_log import OWN, TIME
from ..scoring.predictions import BASELINE, PREDICTION, PROBABILITY, SCALE
from .baseline import Baseline
from .inputs import broken_in, sample_of
from .labels import NO_KEY, Labels, TrainedRows, hashed_keys, last_of_each, places_among
from .live_score import live_score

# With more labels than this that the model does not know, the rest would flatter it.
_MOST_FOREIGN = 0.05
# In standard deviations of the predictions.
_SELECTIVE = 0.1


def measure_period(
    chunks: Callable[[], Iterable[pd.DataFrame]],
    baseline: Baseline,
    labels: Labels,
    trained: TrainedRows | None = None,
) -> dict[str, Any]:
    """A key that was scored more than once counts once, with its latest prediction."""
    keys, times, answers = map(
        np.concatenate, zip(*(_arrays(each, baseline) for each in chunks()), strict=True)
    )
    order = np.argsort(times, kind="stable")
    counted = np.zeros(len(keys), bool)
    counted[order[last_of_each(keys[order])]] = True
    del times, order
    sample = sample_of(_only(chunks(), counted)).sort_values(TIME, kind="stable")
    keys, answers = keys[counted], answers[counted]

    truth, classes = labels.of(keys), len(baseline.classes)
    seen = np.zeros(len(keys), bool)
    if trained and trained.columns:
        seen = np.concatenate([trained.among(each) for each in _only(chunks(), counted)])
    truth[seen] = np.nan
    partial = _is_selective(answers[~seen], ~np.isnan(truth[~seen]), classes)
    weights = labels.weights_of(keys[~np.isnan(truth)])
    truth, answers = truth[~np.isnan(truth)], answers[~np.isnan(truth)]
    usable = np.isfinite(answers[:, 0])
    foreign = 0
    if classes:
        truth = labels.as_classes_of_model(truth, baseline.classes)
        foreign = int((truth < 0).sum())
        usable &= (truth >= 0) & (foreign <= _MOST_FOREIGN * len(truth))
    compared = {
        name: each
        for name, each in baseline.columns.items()
        if name in sample.columns and not each.get("calendar")
    }
    live, problem = None, ""
    try:
        if usable.any():
            kept = _without_copying(usable)
            live = _score(truth[kept], answers[kept], None if weights is None else weights[kept], baseline)
    except InputError as error:
        problem = error.cause
    return {
        "problem": problem,
        "predicted_rows": len(keys),
        "labelled_rows": len(truth),
        "keyless_rows": int((keys == NO_KEY).sum()),
        "trained_rows": int(seen.sum()),
        "foreign_labels": foreign,
        "partial": partial,
        "live": live,
        "broken": broken_in(sample, baseline),
        "inputs": {
            n: distribution_in(sample[n], numeric=each["type"] == "number") for n, each in compared.items()
        },
        "predictions": distribution_in(sample[OWN + PREDICTION], numeric=not classes),
    }


def _without_copying(chosen: Any) -> Any:
    """An index for these rows. Usually they are all, and a million are held several times over."""
    return slice(None) if chosen.all() else chosen


def _is_selective(answers: Any, labelled: Any, classes: int) -> bool:
    """Whether the labelled rows' predictions are unlike the others', as when bad news arrives first."""
    if not 0 < (share := labelled.mean() if len(labelled) else 0) < 1:
        return False
    rated = answers[:, 1:] if classes and np.isfinite(answers).all() else np.nan_to_num(answers[:, :1])
    gaps = abs(rated[labelled].mean(axis=0) - rated.mean(axis=0)) / np.maximum(rated.std(axis=0), 1e-12)
    return bool(gaps.max() > max(_SELECTIVE, 3 * np.sqrt((1 - share) / labelled.sum())))


def _score(truth: Any, answers: Any, weights: Any, baseline: Baseline) -> dict[str, Any] | None:
    classes, rated = baseline.classes, np.isfinite(answers).all(axis=1)
    function = baseline.function and MetricFunction(**baseline.function)
    metric = function.metric(classes) if function else metric_named(baseline.metric)
    rows = WeightedRows(truth, answers[:, 0], row_weights=weights)
    if baseline.forecasts:
        rows = replace(rows, bounds=answers[:, 1:3], baseline=answers[:, 3], scales=answers[:, 4])
    if classes:
        with_rates = rated.any() and (metric.needs_probabilities or metric.is_own)
        # An endpoint that is killed may leave its last rows without probabilities.
        kept = _without_copying(rated) if with_rates else slice(None)
        rows = WeightedRows(
            truth[kept],
            answers[kept, 0].astype(int),
            answers[kept, 1:] if with_rates else None,
            len(classes),
            positive=classes.index(baseline.positive) if baseline.positive in classes else None,
            costs=baseline.costs,
            row_weights=None if weights is None else weights[kept],
        )
    if function:
        # For its error, which the metric's formula keeps quiet about.
        function.score(rows, classes)
    return live_score(rows, metric)


def _arrays(rows: pd.DataFrame, baseline: Baseline) -> tuple[Any, Any, Any]:
    """The keys, the times, and a column of predictions followed by what else was answered."""
    answers, classes = np.full((len(rows), 1 + len(baseline.classes)), np.nan), baseline.classes
    if classes:
        codes, given = pd.factorize(rows[OWN + PREDICTION])
        places = places_among(list(given), classes)[codes]
        answers[:, 0] = np.where(places < 0, np.nan, places)
        rated = [name for name in rows.columns if name.startswith(OWN + PROBABILITY)]
        # A class that the training part lacks has no column.
        answers[:, 1:] = 0 if rated else np.nan
        for name, place in zip(
            rated, places_among([n[len(OWN + PROBABILITY) :] for n in rated], classes), strict=True
        ):
            answers[:, 1 + place] = _exact(rows[name])
    else:
        names = [*ANSWERS, BASELINE, SCALE] if baseline.forecasts else [PREDICTION]
        answers = np.column_stack([_exact(rows[OWN + name]) for name in names])
    times = pd.to_datetime(rows[TIME], format="ISO8601", utc=True).astype("int64").to_numpy()
    return hashed_keys(rows, baseline.key), times, answers


def _exact(cells: pd.Series[str]) -> Any:
    """pandas' own parser errs in the last digit, which can tie or swap two probabilities."""
    return cells.where(np.isfinite(numbers_of(cells))).to_numpy().astype(np.float64)


def _only(chunks: Iterable[pd.DataFrame], wanted: Any) -> Iterator[pd.DataFrame]:
    start = 0
    for chunk in chunks:
        yield chunk[wanted[start : start + len(chunk)]]
        start += len(chunk)
