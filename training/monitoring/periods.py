"""Measures the rows that one version served in one period. It decides nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..catalog.metrics import metric_named
from ..catalog.weighted_rows import WeightedRows
from ..checks.parts import numbers_of
from ..scoring.prediction_log import OWN, TIME
from ..scoring.predictions import PREDICTION, PROBABILITY
from .baseline import Baseline
from .inputs import broken_in, distribution_in, sample_of
from .keys import NO_KEY, hashed_keys, last_of_each
from .labels import Labels, places_among
from .live_score import live_score

# With more labels than this that the model does not know, the rest would flatter it.
_MOST_FOREIGN = 0.05


def measure_period(
    chunks: Callable[[], Iterable[pd.DataFrame]], baseline: Baseline, labels: Labels
) -> dict[str, Any]:
    """A key that was scored more than once counts once, with its latest prediction."""
    keys, times, answers = map(
        np.concatenate, zip(*(_arrays(each, baseline) for each in chunks()), strict=True)
    )
    order = np.argsort(times, kind="stable")
    counted = np.zeros(len(keys), bool)
    counted[order[last_of_each(keys[order])]] = True
    sample = sample_of(_only(chunks(), counted)).sort_values(TIME, kind="stable")
    keys, answers = keys[counted], answers[counted]

    truth, classes = labels.of(keys), len(baseline.classes)
    truth, answers = truth[~np.isnan(truth)], answers[~np.isnan(truth)]
    usable = np.isfinite(answers[:, 0])
    foreign = 0
    if classes:
        truth = labels.as_classes_of_model(truth, baseline.classes)
        foreign = int((truth < 0).sum())
        usable &= (truth >= 0) & (foreign <= _MOST_FOREIGN * len(truth))
    compared = {name: each for name, each in baseline.columns.items() if name in sample.columns}
    return {
        "predicted_rows": len(keys),
        "labelled_rows": len(truth),
        "keyless_rows": int((keys == NO_KEY).sum()),
        "foreign_labels": foreign,
        "live": _score(truth[usable], answers[usable], baseline) if usable.any() else None,
        "broken": broken_in(sample, baseline),
        "inputs": {
            n: distribution_in(sample[n], numeric=each["type"] == "number") for n, each in compared.items()
        },
        "predictions": distribution_in(sample[OWN + PREDICTION], numeric=not classes),
    }


def _score(truth: Any, answers: Any, baseline: Baseline) -> dict[str, Any] | None:
    classes, rated = len(baseline.classes), np.isfinite(answers).all(axis=1)
    if not classes:
        return live_score(WeightedRows(truth, answers[:, 0]), baseline.metric)
    if not (rated.any() and metric_named(baseline.metric).needs_probabilities):
        return live_score(WeightedRows(truth, answers[:, 0].astype(int), None, classes), baseline.metric)
    # An endpoint that is killed may leave its last rows without probabilities.
    truth, answers = truth[rated], answers[rated]
    return live_score(
        WeightedRows(truth, answers[:, 0].astype(int), answers[:, 1:], classes), baseline.metric
    )


def _arrays(rows: pd.DataFrame, baseline: Baseline) -> tuple[Any, Any, Any]:
    """The keys, the times, and a column of predictions followed by one of probabilities for each class."""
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
        answers[:, 0] = _exact(rows[OWN + PREDICTION])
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
