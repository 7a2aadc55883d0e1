"""Cross-validates scikit-learn models, and finds how many rounds boosting needs."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ...common.errors import InputError
from ...portable import portable
from ..catalog.hyperparameters import AUTO, PLAIN_MODEL, cannot_obey, model_of, obeys_constraints
from ..fit import sklearn_estimators
from ..fit.encoders import encoded_signs
from ..fit.learner import Matrix
from ..fit.target_scale import SHIFT, scale_for, shift_for
from ..fit.training import Training
from ..fit.training_rows import Rows

# Of the loss of guessing. Where classes separate, the loss falls for ever, by ever less. A quantity with
# little noise still has much to gain at a fraction of that.
_LEAST_GAIN, _LEAST_FOR_A_QUANTITY = 5e-5, 1e-6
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


def cross_validated(training: Training, wanted: Sequence[dict[str, Any]]) -> list[Member]:
    return [_member(training, _suited(training, inputs)) for inputs in wanted]


def fitted_on_all(training: Training, inputs: dict[str, Any], labels: Matrix | None = None) -> Any:
    """The encoder and the model as a pipeline. A classifier predicts `labels`, or else their positions."""
    rows, every = training.rows, np.ones(len(training.rows.labels), bool)
    targets, scale = _targets(rows, inputs)
    encoder, model = _built(rows, every, inputs)
    features = rows.encoded(encoder, every, targets, inputs.get("half_life"))
    extras = _settled(training, encoder, model, every, inputs)
    if labels is not None and scale is None:
        is_fussy = labels.dtype.kind == "f" or inputs.get("model") == sklearn_estimators.CATBOOST
        model, targets = portable("raw_rows").AnyLabels(model) if is_fussy else model, labels
    model, layer = model.fit(features, targets, **extras), portable("output_layer")
    model = model if scale in (None, layer.Scale()) else layer.Quantities(model, scale)
    return Pipeline([("encode", encoder), ("model", model)])


def _suited(training: Training, inputs: dict[str, Any]) -> dict[str, Any]:
    """The inputs, with what the metric and the target ask for where they say nothing."""
    rows, family = training.rows, inputs.get("model", PLAIN_MODEL)
    if training.constraints and not obeys_constraints(inputs):
        raise cannot_obey(family)
    if training.median:
        # A median stays one on any scale, and on that of logarithms a mean comes close to it.
        is_skewed = rows.labels.mean() > 1.1 * np.median(rows.labels)
        boosts = family in (PLAIN_MODEL, sklearn_estimators.CATBOOST) and not training.constraints
        own = {"loss": "absolute_error"} if boosts else {"log_target": bool(is_skewed)}
        return own | inputs
    return inputs


def _targets(rows: Rows, inputs: dict[str, Any]) -> tuple[Matrix, Any]:
    """What a model is fitted to, and for a quantity its scale."""
    if rows.task != "regression":
        return rows.targets[1], None
    targets = (scale := scale_for(rows.labels, inputs)).forward(rows.labels)
    if inputs.get("loss") == "absolute_error":
        # Rows that equal the median get the gradient of those above it, so with mostly zeros no tree splits.
        targets = targets + np.random.default_rng(0).normal(0, 1e-9 * targets.std(), len(targets))
    return targets, scale


def _has_rare_class(rows: Rows, chosen: Matrix) -> bool:
    return rows.task != "regression" and np.unique(rows.targets[1][chosen], return_counts=True)[1].min() < 2


def _built(rows: Rows, chosen: Matrix, inputs: dict[str, Any]) -> tuple[Any, Any]:
    kinds, classes = rows.kinds(chosen, inputs), len(rows.targets[0])
    return sklearn_estimators.build(
        rows.task, inputs, kinds, classes, rare_class=_has_rare_class(rows, chosen)
    )


def _settled(
    training: Training, encoder: Any, model: Any, chosen: Matrix, inputs: dict[str, Any]
) -> dict[str, Any]:
    """Gives the model its constraints, now that the encoder is fitted. Returns the arguments of its `fit`."""
    if signs := encoded_signs(encoder, training.rows.signs(chosen, training.constraints)):
        model.set_params(monotonic_cst=signs)
    return _weighting(model, training.rows.fitting_weights(chosen, inputs.get("half_life")))


def _encoded(rows: Rows, held: Matrix, inputs: dict[str, Any], *, keep: bool = False) -> tuple[Any, Any, Any]:
    """The fitted encoder, and the features of the rows that train and of those that validate."""
    (encoder, _), half_life = _built(rows, ~held, inputs), inputs.get("half_life")
    key = pickle.dumps(encoder), held.tobytes(), half_life, bool(inputs.get("log_target"))
    if (features := rows.known.get(key)) is None:
        trained = rows.encoded(encoder, ~held, _targets(rows, inputs)[0][~held], half_life)
        features = encoder, trained, encoder.transform(rows.cells(~held)[held])
        rows.known.update({key: features} if keep else {})
    return features[0], features[1], features[2]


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
        and not inputs.get("ratios")
        and "free_text" not in rows.columns.values()
        and kept * len(rows.frame) * rows.known["width"] < _MOST_KEPT
    ):
        for held in chosen:
            _encoded(rows, held, inputs, keep=True)


def _member(training: Training, inputs: dict[str, Any]) -> Member:
    rows, family = training.rows, inputs.get("model", PLAIN_MODEL)
    classes, (targets, scale) = len(rows.targets[0]), _targets(rows, inputs)
    boosts = family in (PLAIN_MODEL, sklearn_estimators.CATBOOST)
    if patience := boosts and inputs.get("early_stopping_rounds"):
        share = _LEAST_GAIN if classes else _LEAST_FOR_A_QUANTITY
        least = share * _loss_of_guessing(targets, classes, inputs.get("loss"))
        inputs = {"early_stopping": True, "n_iter_no_change": patience, "tol": least} | inputs
    fitted, curves, rounds = [], [], None
    for held in training.folds:
        encoder, features, validation = _encoded(rows, held, inputs)
        model, known = _built(rows, ~held, inputs)[1], np.isin(targets[held], targets[~held]) | (classes == 0)
        extras = _settled(training, encoder, model, ~held, inputs)
        if patience and family == sklearn_estimators.CATBOOST:
            extras |= {"early_stopping_rounds": patience, "use_best_model": False}
            model.fit(features, targets[~held], eval_set=(validation[known], targets[held][known]), **extras)
            curves.append(-np.array([np.inf, *next(iter(model.evals_result_["validation"].values()))]))
        # scikit-learn has this from 1.7 on. Without it, a model stops on a split of its own.
        elif patience and inputs["early_stopping"] and has_fit_parameter(model, "X_val"):
            extras |= {"X_val": validation[known], "y_val": targets[held][known]}
            extras |= {} if rows.weights is None else {"sample_weight_val": rows.weights[held][known]}
            curves.append(model.fit(features, targets[~held], **extras).validation_score_)
        else:
            if patience and _has_rare_class(rows, ~held) and "early_stopping" in model.get_params():
                # Its own split is stratified, which fails on a class of one row.
                model.set_params(early_stopping=False)
                inputs = inputs | {"early_stopping": False}
            model.fit(features, targets[~held], **extras)
        fitted.append((model, validation))
    if curves:
        print(f"Boosting is best after {(rounds := _best_round(curves))} rounds.")
        inputs = inputs | {"max_iter": rounds, "early_stopping": False}
    answers = [_answers(model, validation, classes, rounds) for model, validation in fitted]
    if scale is not None:
        if inputs.get("loss") in (None, "squared_error"):
            truth, weights = training.validating(rows.labels), training.validating(rows.weights)
            shift = shift_for(scale, truth, np.concatenate(answers)[:, 0], weights, median=training.median)
            inputs, scale = inputs | {SHIFT: shift}, replace(scale, shift=shift)
        answers = [*map(scale.back, answers)]
    return Member(inputs, answers)


def _loss_of_guessing(targets: Matrix, classes: int, loss: str | None) -> float:
    if classes:
        return float(np.log(classes))
    if loss == "absolute_error":
        return float(np.abs(targets - np.median(targets)).mean())
    return float(targets.var() / 2 / ((targets.mean() or 1) if loss == "poisson" else 1))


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
