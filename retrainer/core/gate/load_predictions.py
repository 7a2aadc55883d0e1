"""Turns the files of a dataset and of its scoring jobs into the arrays that the gate takes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from retrainer.core.errors import JobError
from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records import Dataset, Lineage
from retrainer.core.workspace.protocols import Jobs, Resources, outputs_of_job
from retrainer.programs.checks.row_diff import new_rows
from retrainer.programs.common.clean_csv import numbers_of, read_as_text
from retrainer.programs.common.errors import listed
from retrainer.programs.common.files import (
    CLASSES_FILE,
    LABELS_FILE,
    MARKS_FILE,
    SAMPLE_FILE,
    SERIES_FILE,
    THRESHOLD_FILE,
    TRAINED_FILE,
    UNSEEN_FILE,
    WEIGHTS_FILE,
)
from retrainer.programs.metrics.bootstrap import time_blocks
from retrainer.programs.portable.cells.canonical import canonical_label
from retrainer.programs.portable.cells.canonical import sorted_classes as sorted_classes
from retrainer.programs.scoring.explanations import TYPICAL_FILE
from retrainer.programs.scoring.intervals import LOWER, UPPER, calibrate
from retrainer.programs.scoring.mistakes import MISTAKES_FILE
from retrainer.programs.scoring.permutation_importance import IMPORTANCE_FILE
from retrainer.programs.scoring.predictions import (
    BASELINE,
    PREDICTION,
    PREDICTIONS_FILE,
    PROBABILITY,
    SCALE,
    SLICES_FILE,
)


@dataclass(frozen=True)
class ScoringOutputs:
    """A scoring job's outputs."""

    predictions: pd.DataFrame
    slices: dict[str, Array]
    importance: dict[str, Any]
    threshold: float | None = None
    classes: tuple[str, ...] | None = None
    # After a change of split, whether the model has not trained on each row.
    unseen: list[bool] | None = None
    typical: dict[str, list[Any]] | None = None
    mistakes: list[dict[str, str]] | None = None
    # For a forecast: the series to plot, and the rows by which a rollout checks the model.
    series: dict[str, Any] | None = None
    sample: dict[str, Any] | None = None

    def completed(self, holdout: Holdout) -> Holdout:
        """With what only the job knows of the rows."""
        scales, baseline = (
            numbers_of(self.predictions[name]) if self.series is not None else None
            for name in (SCALE, BASELINE)
        )
        return replace(holdout, slices=self.slices, scales=scales, baseline=baseline)

    def learned(self, holdout: Holdout) -> dict[str, Any]:
        """The fields of a lineage that come from predicting its own whole holdout."""
        found, calibration = encode_predictions(self.predictions, holdout.classes), {}
        if not holdout.classes and holdout.baseline is None:
            calibration = calibrate(holdout.truth, found.predicted, in_time_order=holdout.blocks is not None)
        return {
            "holdout": holdout.all_scores(found),
            "threshold": self.threshold,
            "classes": self.classes,
            "typical": self.typical or {},
            "calibration": calibration,
            "baseline": {} if holdout.baseline is None else holdout.all_scores(holdout.seasonal_naive(found)),
        }


def load_scoring_outputs(jobs: Jobs, job: str, model: Lineage) -> ScoringOutputs:
    with outputs_of_job(jobs, job) as folder:
        predictions = read_as_text(folder / PREDICTIONS_FILE)
        slices = read_as_text(folder / SLICES_FILE) if (folder / SLICES_FILE).exists() else pd.DataFrame()
        measured, cut, classes, unseen, typical, mistakes, series, sample = (
            json.loads((folder / name).read_bytes()) if (folder / name).exists() else None
            for name in (
                IMPORTANCE_FILE,
                THRESHOLD_FILE,
                CLASSES_FILE,
                UNSEEN_FILE,
                TYPICAL_FILE,
                MISTAKES_FILE,
                SERIES_FILE,
                SAMPLE_FILE,
            )
        )
    if model.data.task == "classification":
        answered = {*map(canonical_label, predictions[PREDICTION].unique()), *_rated(predictions)}
        if foreign := sorted(answered - model.data.labels.keys()):
            raise JobError(
                f"The model of {model.source} answers {listed(foreign, 4)}, but the target holds "
                f"{listed(model.data.labels, 4)}.",
                "Nothing was registered. Fit the model on the target's own labels, or decode them inside it.",
            )
    return ScoringOutputs(
        predictions,
        {name: slices[name].to_numpy(dtype=str) for name in slices.columns},
        measured or {},
        cut,
        tuple(classes) if classes else None,
        unseen,
        typical,
        mistakes,
        series,
        sample,
    )


def holdout_of(resources: Resources, data: Dataset, labels: Iterable[str] = ()) -> Holdout:
    """`labels` are more classes that a model knows."""
    truth, (groups, _, times) = (
        pd.Series(json.loads(resources.part(data, LABELS_FILE))),
        _marks(resources, data),
    )
    classes = sorted_classes([*data.labels, *labels])
    weights = np.frombuffer(resources.part(data, WEIGHTS_FILE), "<f8") if data.preparation.weight else None
    # A forecast's groups are its series, unless those are too few to resample.
    by_series = data.series and data.series.count > 1 and len(np.unique(groups)) >= THRESHOLDS.min_groups
    blocks = time_blocks(times, groups) if data.preparation.rule.time and not by_series else None
    groups = blocks if data.series and blocks is not None else groups
    return with_stakes_of(
        data, Holdout(encode_labels(truth, classes), groups, classes, blocks, weights=weights)
    )


def unseen_by(resources: Resources, data: Dataset, model: Lineage) -> Array:
    """The held-out rows that a model has not trained on, if its data was split in the same way."""
    groups, _, times = _marks(resources, data)
    if model.trained_until is not None:
        return np.asarray(times > model.trained_until)
    trained = resources.part(model.data, TRAINED_FILE) if data.preparation.rule.holdout else b""
    return ~np.isin(groups, np.frombuffer(trained, "<f8"))


def new_since(resources: Resources, data: Dataset, earlier: Dataset) -> Array | None:
    """The held-out rows that the earlier holdout had not. None in time order, or if all or none are new."""
    if data.preparation.rule.time or data.preparation.rule != earlier.preparation.rule:
        return None
    new = np.asarray(new_rows(_marks(resources, data)[1], _marks(resources, earlier)[1]))
    return new if new.any() and not new.all() else None


def with_stakes_of(data: Dataset, holdout: Holdout) -> Holdout:
    """The same rows, with the dataset's positive class and costs."""
    classes = holdout.classes
    return replace(
        holdout, positive=classes.index(data.positive) if data.positive in classes else None, costs=data.costs
    )


def encode_predictions(predictions: pd.DataFrame, classes: Sequence[str]) -> Predictions:
    predicted, rated = encode_labels(predictions[PREDICTION], classes), _rated(predictions)
    if BASELINE in predictions:
        return Predictions(
            predicted, bounds=np.column_stack([numbers_of(predictions[n]) for n in (LOWER, UPPER)])
        )
    if not classes or not rated:
        return Predictions(predicted)
    probabilities = np.zeros((len(predictions), len(classes)))
    for label, name in rated.items():
        probabilities[:, classes.index(label)] = pd.to_numeric(predictions[name], errors="coerce")
    return Predictions(predicted, probabilities if np.isfinite(probabilities).all() else None)


def constant_predictions(data: Dataset, holdout: Holdout, metric: str) -> Predictions:
    """The training part's mean or its classes' shares, unless another constant does better on the metric."""
    rows, best = len(holdout.truth), (used := holdout.metric(metric)).best_constant
    if not holdout.classes:
        if holdout.weights is not None:
            return holdout.best_constant()
        return Predictions(np.full(rows, np.median(holdout.truth) if best == "median" else data.train_mean))
    if holdout.weights is None:
        counts = np.array([data.train_labels.get(label, 0) for label in holdout.classes]) + 0.5
    else:
        # The training part's counts are not weighted.
        counts = (
            np.bincount(holdout.truth, holdout.weights / holdout.weights.mean(), len(holdout.classes)) + 0.5
        )
    label = counts.argmax()
    if best == "best_class":
        label = holdout.best_constant(used).predicted[0]
    elif (
        best == "positive"
        and len(positives := holdout.with_predictions(Predictions(holdout.truth)).positive_classes) == 1
    ):
        label = positives[0]
    elif best == "negative" and holdout.positive is not None:
        label = np.where(np.arange(len(counts)) == holdout.positive, 0, counts).argmax()
    return Predictions(np.full(rows, label), np.tile(counts / counts.sum(), (rows, 1)))


def _marks(resources: Resources, data: Dataset) -> Array:
    return np.frombuffer(resources.part(data, MARKS_FILE), "<f8").reshape(-1, 3).T


def _rated(predictions: pd.DataFrame) -> dict[str, str]:
    return {
        canonical_label(n.removeprefix(PROBABILITY)): n
        for n in predictions.columns
        if n.startswith(PROBABILITY)
    }


def encode_labels(cells: "pd.Series[str]", classes: Sequence[str]) -> Array:
    if not classes:
        return pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64)
    places = {label: place for place, label in enumerate(classes)}
    return cells.map({cell: places[canonical_label(cell)] for cell in cells.unique()}).to_numpy(
        dtype=np.int64
    )
