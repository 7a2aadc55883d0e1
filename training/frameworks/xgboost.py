"""Grows boosted trees with XGBoost."""

from __future__ import annotations

import json
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xgboost

from ...common.errors import InputError
from ...portable import portable
from ...portable.trees import as_outputs
from ..catalog.hyperparameters import CONSTRAINTS
from ..fit.checkpoints import Arrays
from ..fit.encoders import native_categories
from ..fit.learner import Examples, Matrix, Method, mean_loss
from ..fit.loop import fit_iteratively
from ..fit.process_group import ProcessGroup, on_gpu
from ..fit.tabular_fit import TabularFit
from ..fit.training import Fitted, Training

_REPORT_EVERY = 10
# XGBoost resets the leaves after each round of the first, which breaks a monotone constraint.
_ABSOLUTE = {"objective": "reg:absoluteerror"}
_NEARLY_ABSOLUTE = {"objective": "reg:pseudohubererror", "huber_slope": 0.5, "base_score": 0}
# The inputs that the loop acts on. The rest are XGBoost's own parameters.
_OURS = ("n_estimators", "early_stopping_rounds", "refit", "folds", "half_life", "random_state", CONSTRAINTS)


def join_process_group(device: str) -> AbstractContextManager[ProcessGroup]:
    return nullcontext(ProcessGroup(0 if device != "cpu" and on_gpu(device, _obstacle()) else None))


def fit(training: Training) -> Fitted:
    rounds, patience = training.settings["n_estimators"], training.settings["early_stopping_rounds"]
    method = Method(
        partial(TabularFit, Learner, native_categories, None),
        "round",
        rounds,
        patience,
        report_every=_REPORT_EVERY,
    )
    try:
        return replace(fit_iteratively(training, method), needs=(f"xgboost=={xgboost.__version__}",))
    except xgboost.core.XGBoostError as error:
        if "value" not in (said := str(error).partition("\n")[0]):
            raise
        raise InputError(f"XGBoost refused to fit: {said.rstrip('.')}.", "Check the inputs.") from error


def _obstacle() -> str | None:
    if not xgboost.build_info()["USE_CUDA"]:
        return f"XGBoost {xgboost.__version__} is a build without CUDA"
    # Asked for a GPU that is not there, XGBoost warns and goes on without it.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trial = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(2), [0, 1]), num_boost_round=1)
    except xgboost.core.XGBoostError as error:
        return str(error).partition("\n")[0].rstrip(".")
    used = json.loads(trial.save_config())["learner"]["generic_param"]["device"]
    return None if used.startswith("cuda") else "XGBoost finds none"


class Learner:
    def __init__(self, examples: Examples, settings: dict[str, Any], team: ProcessGroup) -> None:
        self._targets, self._classes, self._kept_rounds = examples.targets, examples.classes, 0
        self._weights, self._median = examples.weights, examples.median
        kinds = ["c" if index < examples.categories else "q" for index in range(examples.features.shape[1])]
        self._matrices = [
            xgboost.DMatrix(rows, labels, weight=weights, feature_types=kinds, enable_categorical=True)
            for rows, labels, weights in (
                (examples.features, examples.targets, examples.weights),
                (examples.validation, None, None),
            )
            if len(rows)
        ]
        absolute: dict[str, Any] = dict(_NEARLY_ABSOLUTE if examples.signs else _ABSOLUTE)
        objectives: dict[int, dict[str, Any]] = {
            0: absolute if examples.median else {"objective": "reg:squarederror"},
            2: {"objective": "binary:logistic"},
        }
        self._parameters = {
            **{name: value for name, value in settings.items() if name not in _OURS and value is not None},
            **objectives.get(self._classes, {"objective": "multi:softprob", "num_class": self._classes}),
            **({CONSTRAINTS: str(tuple(examples.signs))} if examples.signs else {}),
            "device": "cpu" if team.gpu is None else "cuda",
            "seed": settings["random_state"],
            # Otherwise a resumed job would draw the rows of its first rounds again.
            "seed_per_iteration": True,
        }
        self._booster = xgboost.Booster(self._parameters, self._matrices)

    def train(self, step: int, rate: float) -> float:
        self._booster.update(self._matrices[0], step)
        outputs = self._outputs(self._matrices[0])
        return mean_loss(outputs, self._targets, self._classes, self._weights, median=self._median)

    def outputs(self) -> Matrix:
        return self._outputs(self._matrices[1])

    def keep(self) -> None:
        self._kept_rounds = self._booster.num_boosted_rounds()

    def kept(self) -> Any:
        return portable("trees").Trees(
            bytes(self._booster[: self._kept_rounds].save_raw("ubj")), self._classes
        )

    def state(self) -> Arrays:
        return {
            "trees": np.frombuffer(self._booster.save_raw("ubj"), np.uint8),
            "kept": np.array(self._kept_rounds),
        }

    def restore(self, state: Arrays) -> None:
        self._booster = xgboost.Booster(self._parameters, self._matrices, bytearray(state["trees"]))
        self._kept_rounds = int(state["kept"])

    def _outputs(self, rows: Any) -> Matrix:
        return np.asarray(as_outputs(self._booster.predict(rows, output_margin=True), self._classes))
