"""Cross-validates scikit-learn models, and finds how many rounds boosting needs."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from ..catalog.hyperparameters import DEFAULT_MODEL
from ..fit import sklearn_estimators
from ..fit.learner import Matrix
from ..fit.main import Training
from ..fit.training_rows import Rows

# Of the loss of guessing. Where classes separate, the loss falls for ever, by ever less.
_LEAST_GAIN = 3e-4
# Numbers, of 8 bytes each.
_MOST_KEPT = 30_000_000


@dataclass(frozen=True)
class Member:
    """One of the models in a blend, or the only one."""

    # What to refit it with.
    inputs: dict[str, Any]
    # For the rows of each fold: a column of quantities, or the probability of each class.
    answers: list[Matrix]
    weight: float = 1


@dataclass(frozen=True)
class _Fold:
    kinds: list[str]
    targets: Matrix
    held_targets: Matrix
    rows: Rows
    held: Matrix

    def encoded(self, encoder: Any, *, keep: bool = False) -> tuple[Any, Any]:
        """The features of the rows that train, and of those that validate."""
        key = pickle.dumps(encoder), self.held.tobytes()
        if (features := self.rows.known.get(key)) is None:
            cells = self.rows.cells(~self.held)
            features = encoder.fit_transform(cells[~self.held]), encoder.transform(cells[self.held])
            self.rows.known.update({key: features} if keep else {})
        return features[0], features[1]


def targets_of(rows: Rows) -> tuple[Matrix, Matrix]:
    """The classes, which are none for regression, and each row's position among them or its quantity."""
    if rows.task == "regression":
        return np.empty(0), rows.labels
    if "targets" not in rows.known:
        rows.known["targets"] = np.unique(rows.labels, return_inverse=True)
    classes, targets = rows.known["targets"]
    return classes, targets


def cross_validated(training: Training, wanted: Sequence[dict[str, Any]]) -> list[Member]:
    rows = training.rows
    classes, folds = len(targets_of(rows)[0]), _folds(rows, training.folds)
    return [_member(rows.task, classes, inputs, folds) for inputs in wanted]


def keep_encodings(rows: Rows, chosen: Sequence[Matrix], inputs: dict[str, Any]) -> None:
    """For the forks of this process, as far as they are small."""
    if "width" not in rows.known:
        rows.known["width"] = sum(
            min(100, rows.frame[name].nunique()) if kind in ("category", "text") else 10
            for name, kind in rows.columns.items()
        )
    kept = sum(isinstance(key[0], bytes) for key in rows.known) + len(chosen)
    if (
        inputs.get("model") != sklearn_estimators.BLEND
        and kept * len(rows.frame) * rows.known["width"] < _MOST_KEPT
    ):
        for fold in _folds(rows, chosen):
            fold.encoded(
                sklearn_estimators.build(rows.task, inputs, fold.kinds, rare_class=False)[0], keep=True
            )


def _folds(rows: Rows, chosen: Sequence[Matrix]) -> list[_Fold]:
    targets = targets_of(rows)[1]
    return [
        _Fold(rows.raw_rows(~held).output_kinds(), targets[~held], targets[held], rows, held)
        for held in chosen
    ]


def _member(task: str, classes: int, inputs: dict[str, Any], folds: list[_Fold]) -> Member:
    boosts = inputs.get("model", DEFAULT_MODEL) == "gradient_boosting"
    patience, fitted, rounds = boosts and inputs.get("early_stopping_rounds"), [], None
    if patience:
        guessing = np.log(classes) if classes else folds[0].targets.var() / 2
        stopping = {"early_stopping": True, "n_iter_no_change": patience, "tol": _LEAST_GAIN * guessing}
        inputs = stopping | inputs
    for fold in folds:
        rare_class = bool(classes) and np.unique(fold.targets, return_counts=True)[1].min() < 2
        encoder, model = sklearn_estimators.build(task, inputs, fold.kinds, rare_class=rare_class)
        features, held = fold.encoded(encoder)
        weights = fold.rows.weights
        extras = {} if weights is None else {"sample_weight": weights[~fold.held]}
        # scikit-learn has this from 1.7 on. Without it, a model stops on a split of its own.
        if stops := bool(patience and inputs["early_stopping"]) and has_fit_parameter(model, "X_val"):
            known = np.isin(fold.held_targets, fold.targets) | (classes == 0)
            extras |= {"X_val": held[known], "y_val": fold.held_targets[known]}
            extras |= {} if weights is None else {"sample_weight_val": weights[fold.held][known]}
        fitted.append((model.fit(features, fold.targets, **extras), held))
    if stops:
        rounds = _best_round([model.validation_score_ for model, _ in fitted])
        print(f"Boosting is best after {rounds} rounds.")
        inputs = inputs | {"max_iter": rounds, "early_stopping": False}
    return Member(inputs, [_answers(model, held, classes, rounds) for model, held in fitted])


def _best_round(curves: list[Matrix]) -> int:
    """One for all folds, so that no fold's score is flattered by a choice made on it alone."""
    longest = max(map(len, curves))
    total = np.sum([np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves], axis=0)
    return max(1, int(total.argmax()))


def _answers(model: Any, features: Any, classes: int, rounds: int | None) -> Matrix:
    method = "predict_proba" if classes else "predict"
    if rounds is None:
        answers = getattr(model, method)(features)
    else:
        (answers,) = deque(islice(getattr(model, f"staged_{method}")(features), rounds), maxlen=1)
    if not classes:
        return np.asarray(answers).reshape(-1, 1)
    # A rare class may be missing from a fold's training rows.
    full = np.zeros((len(answers), classes))
    full[:, model.classes_] = answers
    return full
