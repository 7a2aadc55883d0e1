"""Weights a sweep's trials by their out-of-fold predictions, and fits those that get a weight as one model.

The weights come from greedy selection with replacement (Caruana and others, 2004).
"""

from __future__ import annotations

import json
import pickle
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from ...common.errors import InputError
from ...common.files import ANSWERS_FOLDER
from ...metrics.table import GOALS
from ...portable import portable
from ...scoring.predictions import PREDICTION, PROBABILITY
from ..catalog import ensemble_limits as limits
from .learner import Matrix
from .mlflow_logger import RunLog
from .training import Fitted, Framework, Training, Validated, mean_over_folds
from .validation import score

# Of the file in which a trial leaves its predictions.
# It is in the file's name, so that a file of another format is never read.
FORMAT = 1
_FILE = f"answers-{FORMAT}.npz"
_MOST_NUMBERS = 2_000_000

# Weights come in steps of one part in this many, which leaves them little room to overfit.
_PARTS = 20
# So many of the best trials start with a part each.
_SEEDED = 3
# An anchor's validation loss over the best trial's, and the mean's with anchors over that without them.
_ANCHOR_MAY_LOSE, _ANCHORS_MAY_COST = 2, 1.25
_ANCHORS_SHARES = (0.75, 0.5, 0.25)


@dataclass(frozen=True)
class Answers:
    inputs: dict[str, Any]
    answers: Matrix
    # The same for every trial: each validation row's label, fold and weight, and the classes.
    truth: Matrix
    folds: Matrix
    weights: Matrix
    classes: Matrix


def keep_answers(training: Training, validated: Validated | None) -> None:
    (folder := Path("outputs", ANSWERS_FOLDER)).mkdir(parents=True, exist_ok=True)
    if validated is None or validated.answers.size > _MOST_NUMBERS:
        # Azure keeps no empty folder, and fails a job whose input is missing.
        (folder / "none.txt").write_text("This trial cannot join an ensemble.", encoding="utf-8")
        return
    rows, places = training.rows, np.concatenate([np.flatnonzero(fold) for fold in training.folds])
    labels = rows.labels.astype(str) if rows.labels.dtype == object else rows.labels
    np.savez_compressed(
        folder / _FILE,
        inputs=json.dumps(validated.inputs),
        answers=validated.answers.astype(np.float32 if rows.task == "classification" else np.float64),
        truth=labels[places],
        folds=np.repeat(range(len(training.folds)), [fold.sum() for fold in training.folds]),
        weights=np.ones(len(places)) if rows.weights is None else rows.weights[places],
        classes=np.unique(labels) if rows.task == "classification" else labels[:0],
    )


def read_answers(folder: Path) -> Answers | None:
    if not (folder / _FILE).is_file():
        return None
    try:
        with (folder / _FILE).open("rb") as file, np.load(file) as stored:
            return Answers(**dict(stored) | {"inputs": json.loads(str(stored["inputs"]))})
    except (ValueError, EOFError, BadZipFile, zlib.error):
        print(f"Note: {folder / _FILE} is damaged, so its trial is left out. --force runs the sweep again.")
        return None


def fit_ensemble(framework: Framework, training: Training) -> Fitted:
    """It has no model unless it is worthwhile. With `--ensemble-weights`, those are kept as they are."""
    options = training.options
    found = {number: each for number, folder in enumerate(options.answers) if (each := read_answers(folder))}
    trials, numbers = list(found.values()), list(found)

    def chosen(among: Sequence[int]) -> Matrix:
        anchors = [n for n, place in enumerate(among) if str(numbers[place]) in options.anchors.split(",")]
        weights = np.zeros(len(trials))
        weights[list(among)] = select([trials[place] for place in among], options.metric, anchors)
        return weights

    if options.ensemble_weights:
        if len(found) < len(options.answers):
            raise InputError("A trial of the ensemble has lost its outputs.", "Run again with --force.")
        weights = np.array(options.ensemble_weights.split(","), dtype=float)
    elif len(trials) < 2 or not _is_worthwhile(weights := chosen(range(len(trials))), trials, training):
        return Fitted(None, {})
    members = {
        place: _refitted(framework, training, trials[place]) for place in np.flatnonzero(weights).tolist()
    }
    costs = {place: _cost(each.model[1:], training) for place, each in members.items()}
    while not options.ensemble_weights and (over := _excess(costs, weights)) is not None:
        print(f"Leaving out trial {trials[over].inputs}, for its size or its time.")
        del costs[over]
        weights = chosen(list(costs))
        costs = {place: each for place, each in costs.items() if weights[place]}
        if not _is_worthwhile(weights, trials, training):
            return Fitted(None, {})
    rows, kept = training.rows, [members[place] for place in costs]
    mean = portable("output_layer").Mean(
        [each.model[1:] for each in kept], weights[list(costs)], rows.targets[0], coded=False
    )
    model = Pipeline([kept[0].model.steps[0], ("model", mean.estimator())])
    facts = {f"{limits.WEIGHT}{numbers[place]}": float(weights[place]) for place in costs}
    facts |= dict(
        zip(
            (limits.MILLISECONDS, limits.MEGABYTES),
            np.sum(list(costs.values()), axis=0).tolist(),
            strict=True,
        )
    )
    needs = tuple(dict.fromkeys(line for each in kept for line in each.needs))
    return Fitted(model, mean_over_folds(_scores(weights, trials, training)) | facts, needs)


def select(trials: Sequence[Answers], metric: str | None, anchors: Sequence[int] = ()) -> Matrix:
    """By a smooth loss even for a metric such as accuracy, whose best weights would mostly be luck.

    `anchors` are the places of the trials that share most of the weight, or less if that costs too much.
    One that is far behind the best trial gets no such share.
    """
    first = trials[0]
    if len(first.classes):
        answers, actual = np.stack([each.answers for each in trials]), first.truth[:, None] == first.classes
        values = answers[:, actual][..., None] if metric == "log_loss" else answers - actual
    else:
        values = np.stack([each.answers - first.truth[:, None] for each in trials])

    def loss(mean: Matrix) -> float:
        each = -np.log(mean + 1e-9) if metric == "log_loss" else np.abs(mean) if metric == "mae" else mean**2
        return float(first.weights @ each.sum(axis=1))

    parts, losses = np.zeros(len(trials)), np.array([loss(each) for each in values])
    anchored = np.isin(range(len(trials)), anchors) & (losses <= _ANCHOR_MAY_LOSE * losses.min())
    # Anchors take places too, and some must stay open.
    parts[np.argsort(losses)[: _SEEDED if len(trials) > 2 * _SEEDED and not anchored.any() else 1]] = 1
    while parts.sum() < _PARTS:
        total, count, taken = np.tensordot(parts, values, 1), parts.sum() + 1, anchored | (parts > 0)
        open_to = np.flatnonzero(taken | (taken.sum() < limits.MOST_MEMBERS))
        parts[min(open_to, key=lambda place: loss((total + values[place]) / count))] += 1
    allowed = _ANCHORS_MAY_COST * loss(np.tensordot(weights := parts / _PARTS, values, 1))
    for share in _ANCHORS_SHARES if anchored.any() else ():
        if (
            loss(np.tensordot(mixed := (1 - share) * weights + share * anchored / anchored.sum(), values, 1))
            <= allowed
        ):
            return np.asarray(mixed)
    return select(trials, metric) if anchored.any() else weights


def _scores(
    weights: Matrix, trials: Sequence[Answers], training: Training, only: Sequence[str] | None = None
) -> list[dict[str, float]]:
    """For each fold, as a trial's are."""
    first, rows = trials[0], training.rows
    mean: Any = sum(
        weight * each.answers.astype(float) for weight, each in zip(weights, trials, strict=True) if weight
    )
    table = pd.DataFrame(mean, columns=[f"{PROBABILITY}{each}" for each in first.classes] or [PREDICTION])
    if len(first.classes):
        table.insert(0, PREDICTION, first.classes[np.argmax(mean, axis=1)])
    return [
        score(
            rows.task,
            first.truth[held],
            rows.bounded(table[held]),
            only,
            training.options.objective,
            None if rows.weights is None else first.weights[held],
        )
        for held in (first.folds == fold for fold in np.unique(first.folds))
    ]


def _is_worthwhile(weights: Matrix, trials: Sequence[Answers], training: Training) -> bool:
    """The first trial is the sweep's best. With time order, being best in one period earns it nothing."""
    metric, function = training.options.metric, training.options.objective.function
    ours, best = (
        np.mean([fold[metric] for fold in _scores(each, trials, training, [metric]) if metric in fold])
        for each in (weights, np.eye(len(trials))[0])
    )
    print(f"The best mean of the trials has {metric} {ours:.4f}, and the best trial {best:.4f}.")
    goal = function.goal if function and function.name == metric else GOALS[metric]
    beats = ours > best if goal == "maximize" else ours < best
    return bool(np.count_nonzero(weights) > 1 and (beats or training.rows.time))


def _refitted(framework: Framework, training: Training, trial: Answers) -> Fitted:
    own = replace(training, settings=trial.inputs, log=RunLog())
    if training.trainer.iterative:
        # It finds its number of steps on the first fold again.
        return framework.fit(replace(own, settings=trial.inputs | {"refit": True}, folds=training.folds[:1]))
    fitted: Fitted = framework.refit(own)  # type: ignore[attr-defined]
    return fitted


def _cost(model: Any, training: Training) -> Sequence[float]:
    """The CPU milliseconds for one row, and the megabytes. Every process of a job must find the same."""
    rows, times = training.rows, []
    row = rows.cells(np.ones(len(rows.labels), bool))[:1]
    with threadpool_limits(1):
        for _ in range(4):
            began = time.thread_time()
            (model.predict_proba if rows.task == "classification" else model.predict)(row)
            times.append(time.thread_time() - began)
    cost: Sequence[float] = training.team.share((1000 * min(times), len(pickle.dumps(model)) / 1e6))
    return cost


def _excess(costs: dict[int, Sequence[float]], weights: Matrix) -> int | None:
    """The member that gives the least for what it takes of a limit that is passed."""
    for kind, most in enumerate((limits.MOST_MILLISECONDS, limits.MOST_MEGABYTES)):
        if sum(each[kind] for each in costs.values()) > most:
            return max(costs, key=lambda place: costs[place][kind] / weights[place])
    return None
