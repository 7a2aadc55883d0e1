"""The inputs of the trainers, with their defaults. Light to import, for checking a spec."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...common.errors import InputError
from .candidates import unpack_inputs


@dataclass(frozen=True)
class Input:
    # None leaves the choice to the data, or to the framework.
    default: Any
    expected: str
    accepts: Callable[[Any], bool]


def _whole(default: int | None, least: int, most: int = 2**63 - 1) -> Input:
    return Input(
        default,
        f"a whole number from {least}" + (f" to {most}" if most < 2**63 - 1 else " up"),
        lambda value: type(value) is int and least <= value <= most,
    )


def _number(default: float | None, expected: str, within: Callable[[float], bool]) -> Input:
    return Input(default, expected, lambda v: type(v) in (int, float) and math.isfinite(v) and within(v))


def _positive(default: float | None) -> Input:
    return _number(default, "a number above 0", lambda value: value > 0)


def _not_negative(default: float | None) -> Input:
    return _number(default, "a number from 0 up", lambda value: value >= 0)


def _share(default: float | None) -> Input:
    return _number(default, "a number above 0 and at most 1", lambda value: 0 < value <= 1)


def _switch(default: bool | None) -> Input:
    return Input(default, "true or false", lambda value: type(value) is bool)


def _are_signs(value: Any) -> bool:
    signs = unpack_inputs(value).values() if isinstance(value, str) else [None]
    return all(type(each) is int and each in (-1, 0, 1) for each in signs)


CONSTRAINTS = "monotone_constraints"
_CONSTRAINTS = Input(None, "1 or -1 for each column, as in {income: -1}", _are_signs)
# The models of scikit-learn's trainer that can obey them.
MONOTONE = ("gradient_boosting", "extra_trees", "random_forest")
# With no input that shapes a model, the model is AUTO. Inputs with no `model` among them are PLAIN_MODEL's.
AUTO, PLAIN_MODEL = "auto", "gradient_boosting"
FOR_ANY_MODEL = {"folds", "half_life", "trend", "random_state", CONSTRAINTS}
# scikit-learn's trainer takes these beside its models' own parameters.
SKLEARN = {
    "folds": _whole(1, 1, 20),
    "early_stopping_rounds": _whole(None, 0),
    "knots": _whole(None, 0, 100),
    "half_life": _positive(None),
    "trend": _switch(True),
    "kernel_width": _positive(None),
    "n_components": _whole(None, 1, 10_000),
    "units": _whole(None, 1, 10_000),
    "depth": _whole(None, 1, 20),
    "ratios": _whole(None, 0, 20),
    "log_target": _switch(None),
    CONSTRAINTS: _CONSTRAINTS,
}
_SEED = _whole(0, 0, 2**32 - 1)
NETWORK = {
    "epochs": _whole(200, 1),
    "patience": _whole(16, 0),
    "batch_size": _whole(None, 1),
    "learning_rate": _positive(0.001),
    "weight_decay": _not_negative(0.01),
    "hidden_size": _whole(128, 1),
    "layers": _whole(2, 0, 100),
    "dropout": _number(0.1, "a number from 0 to below 1", lambda value: 0 <= value < 1),
    "embedding_size": _whole(None, 1),
    "refit": _switch(None),
    "folds": SKLEARN["folds"],
    "half_life": SKLEARN["half_life"],
    "random_state": _SEED,
}
PYTORCH = NETWORK | {"mixed_precision": _switch(True)}
FINE_TUNING = {
    "model_name": Input(None, "a name on the Hugging Face hub, or a folder", lambda value: value != ""),
    # 0 leaves the pretrained weights as they are.
    "epochs": _whole(None, 0),
    "patience": _whole(0, 0),
    "batch_size": _whole(32, 1),
    "learning_rate": _positive(None),
    "weight_decay": _not_negative(0.01),
    "image_size": _whole(None, 16, 2048),
    "horizontal_flip": _switch(True),
    "max_length": _whole(256, 4),
    "mixed_precision": _switch(True),
    "refit": _switch(None),
    "folds": _whole(None, 1, 20),
    "half_life": SKLEARN["half_life"],
    "random_state": _SEED,
}
XGBOOST = {
    "n_estimators": _whole(2000, 1),
    "early_stopping_rounds": _whole(50, 0),
    "learning_rate": _positive(0.05),
    "max_depth": _whole(6, 0, 1000),
    "max_leaves": _whole(None, 0, 2**31 - 1),
    "grow_policy": Input(None, "depthwise or lossguide", lambda value: value in ("depthwise", "lossguide")),
    "max_bin": _whole(None, 2, 2**31 - 1),
    "min_child_weight": _not_negative(None),
    "subsample": _share(0.8),
    "colsample_bytree": _share(0.8),
    "colsample_bylevel": _share(None),
    "colsample_bynode": _share(None),
    "gamma": _not_negative(None),
    "reg_alpha": _not_negative(None),
    "reg_lambda": _not_negative(None),
    "max_delta_step": _not_negative(None),
    "scale_pos_weight": _positive(None),
    "max_cat_to_onehot": _whole(None, 1, 2**31 - 1),
    "max_cat_threshold": _whole(None, 1, 2**31 - 1),
    CONSTRAINTS: _CONSTRAINTS,
    "refit": _switch(True),
    "half_life": SKLEARN["half_life"],
    "folds": SKLEARN["folds"],
    "random_state": _SEED,
}
NAIVE = "seasonal_naive"
FORECAST_MODELS = (AUTO, NAIVE, "theta", "exponential_smoothing", "gradient_boosting")
FORECAST = {
    "model": Input(AUTO, f"one of {', '.join(FORECAST_MODELS)}", lambda value: value in FORECAST_MODELS),
    "random_state": _SEED,
}
CHRONOS = FORECAST | {
    "model": Input(
        AUTO, f"chronos, or {FORECAST['model'].expected}", lambda v: v in (*FORECAST_MODELS, "chronos")
    ),
    "model_name": FINE_TUNING["model_name"],
}
# The names above that scikit-learn's models have too. Asking it would take seconds.
ALSO_SKLEARN = frozenset(
    {
        "n_estimators",
        "learning_rate",
        "max_depth",
        "subsample",
        "random_state",
        "folds",
        "half_life",
        "early_stopping_rounds",
        CONSTRAINTS,
    }
)


def obeys_constraints(inputs: Mapping[str, Any]) -> bool:
    """Of scikit-learn's models, classic boosting cannot, nor can a loss that resets its leaves."""
    has_leaves_reset = inputs.get("loss") in ("absolute_error", "quantile")
    return inputs.get("model", PLAIN_MODEL) in MONOTONE and not ("subsample" in inputs or has_leaves_reset)


def cannot_obey(model: object) -> InputError:
    able = ", ".join([AUTO, "blend", *MONOTONE])
    return InputError(
        f"The model {model} cannot obey {CONSTRAINTS}.",
        f"Use one of {able}, with its usual loss and no subsample.",
    )


def why_unconstrained(column: str, is_number: bool, classes: int) -> InputError | None:
    """Why a column of this data cannot have a monotone constraint, if it cannot."""
    if classes > 2:
        return InputError(
            f"{CONSTRAINTS} needs a quantity or two classes, and there are {classes}.", "Remove it."
        )
    if not is_number:
        return InputError(
            f"{CONSTRAINTS} names {column!r}, which does not hold numbers.", "Remove that column."
        )
    return None


def default_folds(inputs: Mapping[str, Any], rows: int, columns: int, *, has_text: bool) -> int:
    """For scikit-learn's trainer. AUTO weights its members by the validation rows, so it needs enough."""
    is_quick = rows <= 2000 or (rows <= 10_000 and rows * columns <= 120_000 and not has_text)
    return 3 if model_of(inputs) == AUTO and is_quick else 1


def model_of(inputs: Mapping[str, Any]) -> Any:
    """The model that scikit-learn's trainer fits with these inputs."""
    return inputs.get("model", PLAIN_MODEL if inputs.keys() - FOR_ANY_MODEL else AUTO)


def settings_from(known: Mapping[str, Input], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each known input. A null stands for the default, and other names are left out."""
    settings = {}
    for name, each in known.items():
        value = inputs.get(name)
        if value is not None and not each.accepts(value):
            raise InputError(
                f"The input {name} is {value!r}, but must be {each.expected}.", "Correct it in the spec."
            )
        settings[name] = each.default if value is None else value
    return settings
