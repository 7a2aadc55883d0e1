"""Turns the files of a dataset and of its scoring jobs into the arrays that the gate takes."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retrainer.core.errors import JobError
from retrainer.core.evaluation.holdout import Array, Holdout, Predictions
from retrainer.core.evaluation.skill import constant_for
from retrainer.core.records import Dataset, Lineage
from retrainer.core.workspace import Jobs, Resources
from retrainer.training.checks.row_diff import new_rows
from retrainer.training.common.cells import canonical_label, folded
from retrainer.training.common.cells import sorted_classes as sorted_classes
from retrainer.training.common.errors import listed
from retrainer.training.common.files import (
    CLASSES_FILE,
    MARKS_FILE,
    THRESHOLD_FILE,
    TRAINED_FILE,
    WEIGHTS_FILE,
)
from retrainer.training.scoring.permutation_importance import IMPORTANCE_FILE
from retrainer.training.scoring.predictions import (
    PREDICTION,
    PREDICTIONS_FILE,
    PROBABILITY,
    SLICES_FILE,
    read_as_text,
)


@dataclass(frozen=True)
class ScoringOutputs:
    """A scoring job's outputs."""

    predictions: pd.DataFrame
    slices: dict[str, Array]
    importance: dict[str, Any]
    threshold: float | None = None
    classes: tuple[str, ...] | None = None


def load_scoring_outputs(jobs: Jobs, job: str, model: Lineage) -> ScoringOutputs:
    with tempfile.TemporaryDirectory() as scratch:
        jobs.download(job, "predictions", folder := Path(scratch))
        predictions = read_as_text(folder / PREDICTIONS_FILE)
        slices = read_as_text(folder / SLICES_FILE) if (folder / SLICES_FILE).exists() else pd.DataFrame()
        measured, cut, classes = (
            json.loads((folder / name).read_bytes()) if (folder / name).exists() else None
            for name in (IMPORTANCE_FILE, THRESHOLD_FILE, CLASSES_FILE)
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
    )


def holdout_of(
    resources: Resources,
    data: Dataset,
    champion: Dataset | None,
    drifted_from: Dataset | None = None,
    *,
    labels: Iterable[str] = (),
) -> tuple[Holdout, Array]:
    """With the rows that the champion did not train on. `labels` are more classes that a model knows."""
    truth, marks = pd.Series(resources.holdout_labels(data)), _marks(resources, data)
    classes = sorted_classes([*data.labels, *labels, *(champion.labels if champion else ())])
    weights = np.frombuffer(resources.part(data, WEIGHTS_FILE), "<f8") if data.preparation.weight else None
    holdout = with_stakes_of(
        data, Holdout(encode_labels(truth, classes), marks[:, 0], classes, weights=weights)
    )
    unseen, rule = np.ones(len(truth), dtype=bool), data.preparation.rule
    # The first revision kept no marks.
    if champion is None or champion.preparation.revision < 2:
        return holdout, unseen
    if rule.time and champion.trained_until is not None:
        unseen = marks[:, 2] > champion.trained_until
    elif rule.holdout:
        unseen = ~np.isin(marks[:, 0], np.frombuffer(resources.part(champion, TRAINED_FILE), "<f8"))

    def since(earlier: Dataset | None) -> Array | None:
        if earlier is None or _identity(earlier) != _identity(data):
            return None
        return np.asarray(new_rows(marks[:, 1], _marks(resources, earlier)[:, 1]))

    return replace(holdout, new=since(champion), drifted=since(drifted_from)), unseen


def with_stakes_of(data: Dataset, holdout: Holdout) -> Holdout:
    """The same rows, with the dataset's positive class and costs."""
    classes = holdout.classes
    return replace(
        holdout, positive=classes.index(data.positive) if data.positive in classes else None, costs=data.costs
    )


def _identity(data: Dataset) -> set[str]:
    return set(map(folded, data.preparation.rule.identity or data.preparation.rule.columns))


def encode_predictions(predictions: pd.DataFrame, classes: Sequence[str]) -> Predictions:
    predicted, rated = encode_labels(predictions[PREDICTION], classes), _rated(predictions)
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
            return constant_for(holdout)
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
        label = constant_for(holdout, used).predicted[0]
    elif (
        best == "positive"
        and len(positives := holdout.beside(Predictions(holdout.truth)).positive_classes) == 1
    ):
        label = positives[0]
    elif best == "negative" and holdout.positive is not None:
        label = np.where(np.arange(len(counts)) == holdout.positive, 0, counts).argmax()
    return Predictions(np.full(rows, label), np.tile(counts / counts.sum(), (rows, 1)))


def _marks(resources: Resources, data: Dataset) -> Array:
    return np.frombuffer(resources.part(data, MARKS_FILE), "<f8").reshape(-1, 3)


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
