"""The scikit-learn model families, and the inputs that each takes."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from sklearn import ensemble, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...common.errors import InputError, suggest
from ...portable import portable
from ..catalog.hyperparameters import AUTO, CONSTRAINTS, FOR_ANY_MODEL, PLAIN_MODEL, SKLEARN, settings_from
from . import sklearn_private
from .encoders import (
    native_categories,
    one_hot,
    positions,
    with_ratios,
    with_sparse_terms,
    with_target_encodings,
)

_LINEAR = (linear_model.LogisticRegression, linear_model.Ridge)
_FAMILIES = {
    "linear": _LINEAR,
    "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "extra_trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    "gradient_boosting": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    "kernel": _LINEAR,
}
# These take only inputs of their own, since their parameters have names that mean other things elsewhere.
NETWORK, CATBOOST = "neural_network", "catboost"
# A weighted mean of several families, which takes the inputs of each.
BLEND = "blend"
BLENDED = ("gradient_boosting", "extra_trees", "linear")
FEW_CLASSES = 10
_OWN_INPUTS = {
    "gradient_boosting": {"early_stopping_rounds", "n_estimators", "ratios"},
    "linear": {"knots"},
    "kernel": {"kernel_width", "n_components"},
    NETWORK: {"units", "depth", "alpha", "max_iter"},
    CATBOOST: {
        "n_estimators",
        "max_iter",
        "early_stopping_rounds",
        "learning_rate",
        "depth",
        "l2_regularization",
    },
}
_CLASSIC_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)


def check_models(models: Collection[object]) -> None:
    for model in models:
        if model not in (known := [*_FAMILIES, NETWORK, CATBOOST, BLEND, AUTO]):
            raise InputError(f"There is no model {model!r}.", suggest(str(model), known, "models"))


def input_names() -> set[str]:
    """The inputs that any family takes."""
    return {"model", *SKLEARN} | _parameters(
        *_CLASSIC_BOOSTING, *(kind for pair in _FAMILIES.values() for kind in pair)
    )


def check_values(task: str, inputs: Mapping[str, Any]) -> None:
    settings_from(SKLEARN, inputs)
    if inputs.get("model") in (AUTO, NETWORK, CATBOOST):
        return
    blended = inputs.get("model") == BLEND
    for own in [share_of(model, task, inputs) for model in BLENDED] if blended else [inputs]:
        _, estimator = build(task, own, ["number"], rare_class=False)
        try:
            sklearn_private.validate_parameters(estimator)
        except ValueError as error:
            raise InputError(str(error), "Correct it in train.inputs.") from error


def unused_inputs(models: Collection[object], task: str, names: Collection[str]) -> list[str]:
    """The inputs that only other families take. A sweep across families always has some."""
    families = [each for model in models for each in (BLENDED if model == BLEND else [str(model)])]
    kinds = [_FAMILIES[model][task == "regression"] for model in families if model in _FAMILIES]
    if "gradient_boosting" in models:
        kinds.append(_CLASSIC_BOOSTING[task == "regression"])
    own = {name for model in families for name in _OWN_INPUTS.get(model, ())}
    return sorted(set(names) - _parameters(*kinds) - {"model", "log_target", *FOR_ANY_MODEL, *own})


def share_of(model: str, task: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs of a blend that go to its members of one family."""
    taken = _parameters(_FAMILIES[model][task == "regression"]) | _OWN_INPUTS.get(model, set())
    return {
        name: value
        for name, value in inputs.items()
        if name in {*taken, "half_life", "trend", "log_target", CONSTRAINTS}
    } | {"model": model}


def build(
    task: str, inputs: Mapping[str, Any], kinds: list[str], classes: int = 0, *, rare_class: bool
) -> tuple[Any, Any]:
    """The encoder and the estimator for columns of these kinds."""
    model = inputs.get("model", PLAIN_MODEL)
    check_models([model])
    if model == NETWORK:
        return _smooth_encoder(kinds, task, classes), _network(task, inputs)
    if model == CATBOOST:
        return with_target_encodings(one_hot(kinds, scale=False), kinds, task), _catboost(task, inputs)
    family = _FAMILIES[model][task == "regression"]
    settings: dict[str, Any] = {"random_state": 0}
    if family is linear_model.LogisticRegression:
        settings["max_iter"] = 1000
    if model == "gradient_boosting":
        classic = _CLASSIC_BOOSTING[task == "regression"]
        if not set(inputs) & (_parameters(classic) - _parameters(family) - {"n_estimators"}):
            numbers, categories = positions(kinds)
            settings["categorical_features"] = list(range(len(categories))) or None
            if rare_class:
                # Early stopping makes a stratified split, which fails on a class of one row.
                settings["early_stopping"] = False
            if "n_estimators" in inputs:
                settings["max_iter"] = inputs["n_estimators"]
            encoder = with_target_encodings(native_categories(numbers, categories), kinds, task)
            # A ratio could move against its column's constraint.
            ratios = 0 if inputs.get(CONSTRAINTS) else inputs.get("ratios") or 0
            return with_ratios(encoder, kinds, task, ratios), _estimator(family, {**settings, **inputs})
        family = classic
        if "max_iter" in inputs:
            settings["n_estimators"] = inputs["max_iter"]
    if model == "linear":
        encoder = with_sparse_terms(
            one_hot(kinds, scale=True, knots=inputs.get("knots") or 0), kinds, classes
        )
    elif model == "kernel":
        width, count = inputs.get("kernel_width") or 1, inputs.get("n_components") or 500
        encoder = make_pipeline(
            _smooth_encoder(kinds, task, classes),
            portable("encoders").UnitSpread(),
            Nystroem(gamma=0.5 / width**2, n_components=count, random_state=inputs.get("random_state") or 0),
        )
    else:
        encoder = with_target_encodings(one_hot(kinds, scale=False), kinds, task)
    return encoder, _estimator(family, {**settings, **inputs})


def _smooth_encoder(kinds: list[str], task: str, classes: int) -> Any:
    """For the models that go by distances, so that no number may dwarf another."""
    # Scaling up a mean for each of many classes would drown the other columns in noise.
    scaler = StandardScaler() if classes <= FEW_CLASSES else None
    return with_target_encodings(one_hot(kinds, scale=True, ranks=True), kinds, task, scaler)


def _network(task: str, inputs: Mapping[str, Any]) -> Any:
    """It runs all its epochs: scikit-learn would stop a classifier by its accuracy, which is coarse."""
    epochs = inputs.get("max_iter") or 30
    settings = {
        "hidden_layer_sizes": (inputs.get("units") or 64,) * (inputs.get("depth") or 2),
        "alpha": inputs.get("alpha", 0.3),
        "max_iter": epochs,
        "n_iter_no_change": epochs,
        "random_state": inputs.get("random_state", 0),
    }
    if task == "regression":
        return TransformedTargetRegressor(
            neural_network.MLPRegressor(**settings), transformer=StandardScaler()
        )
    return neural_network.MLPClassifier(**settings)


def _catboost(task: str, inputs: Mapping[str, Any]) -> Any:
    try:
        from catboost import CatBoostClassifier, CatBoostRegressor
    except ModuleNotFoundError:
        raise InputError(
            "The model catboost needs that package, which this environment lacks.",
            "Add catboost to environment.pip_requirements.",
        ) from None
    return (CatBoostRegressor if task == "regression" else CatBoostClassifier)(
        iterations=inputs.get("max_iter") or inputs.get("n_estimators") or 500,
        learning_rate=inputs.get("learning_rate") or 0.05,
        depth=inputs.get("depth") or 6,
        l2_leaf_reg=inputs.get("l2_regularization", 3),
        random_seed=inputs.get("random_state") or 0,
        thread_count=int(os.environ.get("OMP_NUM_THREADS") or -1),
        border_count=128,
        **({"loss_function": "MAE"} if inputs.get("loss") == "absolute_error" else {}),
        allow_writing_files=False,
        verbose=False,
    )


def _parameters(*families: Any) -> set[str]:
    return {name for family in families for name in family().get_params()}


def _estimator(family: Any, settings: Mapping[str, Any]) -> Any:
    taken = _parameters(family)
    return family(**{name: value for name, value in settings.items() if name in taken})
