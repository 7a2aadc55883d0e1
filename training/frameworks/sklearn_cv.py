"""Cross-validates scikit-learn models, and finds how many rounds boosting needs."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import has_fit_parameter

from ...common.errors import InputError
from ..catalog.hyperparameters import AUTO, PLAIN_MODEL, model_of
from ..fit import sklearn_estimators
from ..fit.learner import Matrix
from ..fit.training import Training
from ..fit.training_rows import Rows

# Of the loss of guessing. Where classes separate, the loss falls for ever, by ever less.
_LEAST_GAIN = 3e-4
# Numbers, of 8 bytes each.
_MOST_KEPT = 30_000_000
_NETWORKS = (MLPClassifier, MLPRegressor)


@dataclass(frozen=True)
class Member:
    """One of the models in a blend, or the only one."""

    # What to refit it with.
    inputs: dict[str, Any]
    # For the rows of each fold: a column of quantities, or the probability of each class.
    answers: list[Matrix]
    weight: float = 1
    # Each fold's encoder and model, whose classes are positions.
    models: Sequence[Any] = ()


@dataclass(frozen=True)
class _Fold:
    targets: Matrix
    held_targets: Matrix
    rows: Rows
    held: Matrix

    def encoded(self, encoder: Any, half_life: float | None, *, keep: bool = False) -> tuple[Any, Any, Any]:
        """The fitted encoder, and the features of the rows that train and of those that validate."""
        key = pickle.dumps(encoder), self.held.tobytes(), half_life
        if (features := self.rows.known.get(key)) is None:
            trained = self.rows.encoded(encoder, ~self.held, self.targets, half_life)
            features = encoder, trained, encoder.transform(self.rows.cells(~self.held)[self.held])
            self.rows.known.update({key: features} if keep else {})
        return features[0], features[1], features[2]


def cross_validated(training: Training, wanted: Sequence[dict[str, Any]]) -> list[Member]:
    rows = training.rows
    classes, folds = len(rows.targets[0]), _folds(rows, training.folds)
    return [_member(rows.task, classes, inputs, folds) for inputs in wanted]


def fitted_on_all(rows: Rows, encoder: Any, model: Any, labels: Matrix, half_life: float | None) -> Any:
    """The two as one pipeline. `labels` are what the model is to predict."""
    every = np.ones(len(labels), bool)
    features = rows.encoded(encoder, every, rows.targets[1], half_life)
    model.fit(features, labels, **_weighting(model, rows.fitting_weights(every, half_life)))
    return Pipeline([("encode", encoder), ("model", model)])


def _weighting(model: Any, weights: Matrix | None) -> dict[str, Any]:
    inner = getattr(model, "regressor", model)
    if weights is not None and isinstance(inner, _NETWORKS) and not has_fit_parameter(inner, "sample_weight"):
        raise InputError(
            "neural_network needs scikit-learn 1.7 or newer for weights or a half_life.",
            "Upgrade scikit-learn, or choose another model.",
        )
    return {} if weights is None else {"sample_weight": weights}


def keep_encodings(rows: Rows, chosen: Sequence[Matrix], inputs: dict[str, Any]) -> None:
    """For the forks of this process, as far as they are small."""
    if "width" not in rows.known:
        rows.known["width"] = sum(
            min(100, rows.frame[name].nunique()) if kind in ("category", "text") else 10
            for name, kind in rows.columns.items()
        )
    kept = sum(isinstance(key[0], bytes) for key in rows.known) + len(chosen)
    if (
        # The others fit a model, or call BLAS.
        model_of(inputs) not in (sklearn_estimators.BLEND, AUTO, "kernel")
        and "free_text" not in rows.columns.values()
        and kept * len(rows.frame) * rows.known["width"] < _MOST_KEPT
    ):
        for fold in _folds(rows, chosen):
            fold.encoded(
                sklearn_estimators.build(
                    rows.task, inputs, fold.rows.kinds(~fold.held, inputs), rare_class=False
                )[0],
                inputs.get("half_life"),
                keep=True,
            )


def _folds(rows: Rows, chosen: Sequence[Matrix]) -> list[_Fold]:
    targets = rows.targets[1]
    return [_Fold(targets[~held], targets[held], rows, held) for held in chosen]


def _member(task: str, classes: int, inputs: dict[str, Any], folds: list[_Fold]) -> Member:
    family = inputs.get("model", PLAIN_MODEL)
    patience = (
        inputs.get("early_stopping_rounds") if family in (PLAIN_MODEL, sklearn_estimators.CATBOOST) else 0
    )
    if patience:
        guessing = np.log(classes) if classes else folds[0].targets.var() / 2
        stopping = {"early_stopping": True, "n_iter_no_change": patience, "tol": _LEAST_GAIN * guessing}
        inputs = stopping | inputs
    models, helds, curves, rounds = [], [], [], None
    for fold in folds:
        rare_class = bool(classes) and np.unique(fold.targets, return_counts=True)[1].min() < 2
        encoder, model = sklearn_estimators.build(
            task, inputs, fold.rows.kinds(~fold.held, inputs), rare_class=rare_class
        )
        encoder, features, held = fold.encoded(encoder, inputs.get("half_life"))
        weights = fold.rows.fitting_weights(~fold.held, inputs.get("half_life"))
        extras = _weighting(model, weights)
        known = np.isin(fold.held_targets, fold.targets) | (classes == 0)
        if patience and family == sklearn_estimators.CATBOOST:
            extras |= {"early_stopping_rounds": patience, "use_best_model": False}
            model.fit(features, fold.targets, eval_set=(held[known], fold.held_targets[known]), **extras)
            curves.append(-np.array([np.inf, *next(iter(model.evals_result_["validation"].values()))]))
        # scikit-learn has this from 1.7 on. Without it, a model stops on a split of its own.
        elif patience and inputs["early_stopping"] and has_fit_parameter(model, "X_val"):
            extras |= {"X_val": held[known], "y_val": fold.held_targets[known]}
            extras |= (
                {}
                if fold.rows.weights is None
                else {"sample_weight_val": fold.rows.weights[fold.held][known]}
            )
            curves.append(model.fit(features, fold.targets, **extras).validation_score_)
        else:
            if patience and rare_class and "early_stopping" in model.get_params():
                # Its own split is stratified, which fails on a class of one row.
                model.set_params(early_stopping=False)
                inputs = inputs | {"early_stopping": False}
            model.fit(features, fold.targets, **extras)
        models.append(make_pipeline(encoder, model))
        helds.append(held)
    if curves:
        print(f"Boosting is best after {(rounds := _best_round(curves))} rounds.")
        inputs = inputs | {"max_iter": rounds, "early_stopping": False}
    answers = [_answers(each[-1], held, classes, rounds) for each, held in zip(models, helds, strict=True)]
    return Member(inputs, answers, models=models)


def _best_round(curves: list[Matrix]) -> int:
    """One for all folds, so that no fold's score is flattered by a choice made on it alone."""
    longest = max(map(len, curves))
    total = np.sum([np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves], axis=0)
    return max(1, int(total.argmax()))


def _answers(model: Any, features: Any, classes: int, rounds: int | None) -> Matrix:
    method = "predict_proba" if classes else "predict"
    if rounds is None:
        answers = getattr(model, method)(features)
    elif hasattr(model, "tree_count_"):
        answers = getattr(model, method)(features, ntree_end=min(rounds, model.tree_count_))
    else:
        (answers,) = deque(islice(getattr(model, f"staged_{method}")(features), rounds), maxlen=1)
    if not classes:
        return np.asarray(answers).reshape(-1, 1)
    # A rare class may be missing from a fold's training rows.
    full = np.zeros((len(answers), classes))
    full[:, model.classes_] = answers
    return full
