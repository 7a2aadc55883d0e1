"""A blend: boosting, extra trees and a linear model, weighted by their answers on validation rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from ..fit.learner import Matrix
from ..fit.sklearn_estimators import share_of
from ..fit.training import Training
from .sklearn_cv import Member

# Weights come in steps of one part in this many, which leaves them little room to overfit.
_PARTS = 10


def members_for(inputs: dict[str, Any], training: Training) -> list[dict[str, Any]]:
    """Each member's inputs. Those that were given override these, in every member that takes them."""
    rows, many = len(training.validation), len(training.rows.targets[0]) > 2
    task = training.rows.task
    boosting: dict[str, Any] = {
        "n_estimators": 150 if many else 400,
        "early_stopping_rounds": 10 if many else 15,
        "learning_rate": 0.15 if many else 0.1,
        "min_samples_leaf": min(20, max(2, rows // 50)),
        "max_features": 0.5,
        "l2_regularization": 1.0,
    }
    trees = {
        "n_estimators": 100 if rows < 2000 else 60,
        "max_features": 0.4,
        "min_samples_leaf": max(1, round(rows / 4000)),
    }
    boosting |= share_of("gradient_boosting", task, inputs)
    return [
        # Boosting grows a tree for each class, which makes a second one dear.
        *([] if many else [boosting | {"max_leaf_nodes": 5}]),
        {"max_leaf_nodes": 16 if many else 31} | boosting,
        trees | share_of("extra_trees", task, inputs) | {"max_leaf_nodes": None},
        {"knots": 5} | share_of("linear", task, inputs),
    ]


def weighted(members: list[Member], training: Training) -> list[Member]:
    """Gives each part in turn to the member that lowers the loss most. One that gets none is left out."""
    if len(members) == 1:
        return members
    classes, targets = training.rows.targets
    truth, counts = training.validating(targets), training.validating(training.rows.weights)
    answers, power = (
        np.stack([np.concatenate(member.answers) for member in members]),
        1 if training.median else 2,
    )
    if len(classes):
        answers = answers[:, np.arange(len(truth)), truth]
        has_text = "free_text" in training.rows.columns.values()
        for member, given in zip(members, answers, strict=True):
            # Trees see a text only as linear scores. Where those make no error, trees cut them anywhere that
            # happens to part the rows, and would win the weights by being sure of it.
            if has_text and member.inputs["model"] == "linear" and given.min() > 0.5:
                return [member]

    def loss(parts: Matrix) -> float:
        mean = np.tensordot(parts / parts.sum(), answers, 1)
        losses = -np.log(mean + 1e-9) if len(classes) else np.abs(mean[:, 0] - truth) ** power
        return float(np.average(losses, weights=counts))

    parts = np.zeros(len(members))
    for _ in range(_PARTS):
        parts = min(parts + np.eye(len(members)), key=loss)
    chosen = [replace(each, weight=part / _PARTS) for each, part in zip(members, parts, strict=True) if part]
    print("Weights: " + ", ".join(f"{each.inputs['model']} {each.weight:g}" for each in chosen))
    return chosen


def sharpness_for(probabilities: Matrix, training: Training) -> float:
    """Temperature scaling. Among several classes, a mean of models is too unsure of itself."""
    truth, counts = training.validating(training.rows.targets[1]), training.validating(training.rows.weights)
    # A class that a fold's model never saw says nothing of the temperature.
    rows = np.flatnonzero(probabilities[np.arange(len(truth)), truth] > 0)

    def loss(sharpness: float) -> float:
        given = sharpened(probabilities[rows], sharpness)[np.arange(len(rows)), truth[rows]]
        return float(-np.log(given + 1e-9) @ (np.ones(len(rows)) if counts is None else counts[rows]))

    return float(minimize_scalar(loss, bounds=(0.5, 2), options={"xatol": 0.01}).x)


def sharpened(probabilities: Matrix, sharpness: float) -> Matrix:
    raised = probabilities**sharpness
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def scores_of(answers: Sequence[Matrix], training: Training) -> list[dict[str, float]]:
    """For each fold."""
    return [training.scores(_Answered(training.rows.targets[0]), *each) for each in enumerate(answers)]


class _Answered:
    """Stands for a model, and is given its answers in place of rows."""

    def __init__(self, classes: Matrix) -> None:
        self._classes = classes
        if len(classes):
            self.classes_ = classes

    def predict(self, answers: Matrix) -> Matrix:
        return self._classes[answers.argmax(axis=1)] if len(self._classes) else answers[:, 0]

    def predict_proba(self, answers: Matrix) -> Matrix:
        return answers
