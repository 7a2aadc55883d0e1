"""The scikit-learn model families, and the inputs that each takes."""

from collections.abc import Collection, Mapping
from typing import Any

from sklearn import ensemble, linear_model
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)

from ..catalog.hyperparameters import DEFAULT_MODEL, SKLEARN, settings_from
from ..common.errors import InputError, suggest
from . import sklearn_private

_FAMILIES = {
    "linear": (linear_model.LogisticRegression, linear_model.Ridge),
    "random_forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "extra_trees": (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    "gradient_boosting": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
}
# A weighted mean of several families, which takes the inputs of each.
BLEND = "blend"
BLENDED = ("gradient_boosting", "extra_trees", "linear")
_OWN_INPUTS = {"gradient_boosting": {"early_stopping_rounds", "n_estimators"}, "linear": {"knots"}}
_CLASSIC_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_MAX_ONE_HOT = 100
_MAX_NATIVE_CATEGORIES = 250


def check_models(models: Collection[object]) -> None:
    for model in models:
        if model not in (known := [*_FAMILIES, BLEND]):
            raise InputError(f"There is no model {model!r}.", suggest(str(model), known, "models"))


def input_names() -> set[str]:
    """The inputs that any family takes."""
    return {"model", *SKLEARN} | _parameters(
        *_CLASSIC_BOOSTING, *(kind for pair in _FAMILIES.values() for kind in pair)
    )


def check_values(task: str, inputs: Mapping[str, Any]) -> None:
    settings_from(SKLEARN, inputs)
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
    kinds = [_FAMILIES[model][task == "regression"] for model in families]
    if "gradient_boosting" in models:
        kinds.append(_CLASSIC_BOOSTING[task == "regression"])
    own = {name for model in families for name in _OWN_INPUTS.get(model, ())}
    return sorted(set(names) - _parameters(*kinds) - {"model", "folds", *own})


def share_of(model: str, task: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs of a blend that go to its members of one family."""
    taken = _parameters(_FAMILIES[model][task == "regression"]) | _OWN_INPUTS.get(model, set())
    return {name: value for name, value in inputs.items() if name in taken} | {"model": model}


def build(task: str, inputs: Mapping[str, Any], kinds: list[str], *, rare_class: bool) -> tuple[Any, Any]:
    """The encoder and the estimator for columns of these kinds."""
    model = inputs.get("model", DEFAULT_MODEL)
    check_models([model])
    numbers, categories = positions(kinds)
    family = _FAMILIES[model][task == "regression"]
    settings: dict[str, Any] = {"random_state": 0}
    if model == "linear" and task != "regression":
        settings["max_iter"] = 1000
    if model == "gradient_boosting":
        classic = _CLASSIC_BOOSTING[task == "regression"]
        if not set(inputs) & (_parameters(classic) - _parameters(family) - {"n_estimators"}):
            settings["categorical_features"] = list(range(len(categories))) or None
            if rare_class:
                # Early stopping makes a stratified split, which fails on a class of one row.
                settings["early_stopping"] = False
            if "n_estimators" in inputs:
                settings["max_iter"] = inputs["n_estimators"]
            return native_categories(numbers, categories), _estimator(family, {**settings, **inputs})
        family = classic
        if "max_iter" in inputs:
            settings["n_estimators"] = inputs["max_iter"]
    encoder = _one_hot(numbers, categories, scale=model == "linear")
    if model == "linear" and inputs.get("knots"):
        curves = SplineTransformer(max(2, inputs["knots"]), include_bias=False)
        # By rank, so that an outlier does not take the knots with it.
        ranks = QuantileTransformer(n_quantiles=20, random_state=0)
        encoder.transformers.append(("curves", make_pipeline(_filling(flags=False), ranks, curves), numbers))
    return encoder, _estimator(family, {**settings, **inputs})


def positions(kinds: list[str]) -> tuple[list[int], list[int]]:
    """Of the numbers, and of the categories."""
    numbers = [i for i, kind in enumerate(kinds) if kind == "number"]
    return numbers, [i for i, kind in enumerate(kinds) if kind != "number"]


def _parameters(*families: Any) -> set[str]:
    return {name for family in families for name in family().get_params()}


def _estimator(family: Any, settings: Mapping[str, Any]) -> Any:
    taken = _parameters(family)
    return family(**{name: value for name, value in settings.items() if name in taken})


def native_categories(numbers: list[int], categories: list[int]) -> Any:
    ordinal = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=float("nan"), max_categories=_MAX_NATIVE_CATEGORIES
    )
    return ColumnTransformer([("categories", ordinal, categories), ("numbers", "passthrough", numbers)])


def _filling(*, flags: bool) -> Any:
    return SimpleImputer(strategy="median", add_indicator=flags, keep_empty_features=True)


def _one_hot(numbers: list[int], categories: list[int], *, scale: bool) -> Any:
    fill = _filling(flags=True)
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_ONE_HOT, sparse_output=False)
    return ColumnTransformer(
        [
            ("categories", one_hot, categories),
            ("numbers", make_pipeline(fill, StandardScaler()) if scale else fill, numbers),
        ]
    )
