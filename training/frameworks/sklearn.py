"""Fits a scikit-learn model: once for each fold to validate it, and again on all the rows."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..catalog.hyperparameters import DEFAULT_MODEL
from ..common.errors import InputError, listed
from ..fit import sklearn_estimators
from ..fit.main import Fitted, Training, is_outdone, mean_over_folds
from ..fit.process_group import ProcessGroup, on_gpu
from ..fit.saving import portable
from ..fit.training_rows import Rows
from . import blending
from .sklearn_cv import Member, cross_validated


def join_process_group(device: str) -> AbstractContextManager[ProcessGroup]:
    on_gpu(device, "scikit-learn runs only on the CPU")
    return nullcontext(ProcessGroup())


def fit(training: Training) -> Fitted:
    rows, inputs = training.rows, training.settings
    family = inputs.get("model", DEFAULT_MODEL)
    sklearn_estimators.check_models([family])
    if unused := sklearn_estimators.unused_inputs([family], rows.task, inputs):
        print(f"Note: {family} ignores the inputs {listed(unused)}.")
    training.log.parameters({"model": family})
    print(f"Fitting {family} on {training.plan}.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "n_quantiles")
            wanted = (
                blending.members_for(inputs, training) if family == sklearn_estimators.BLEND else [inputs]
            )
            members = blending.weighted(cross_validated(training, wanted), training)
            scores = mean_over_folds(blending.scores_of(members, training))
            if is_outdone(scores):
                return Fitted(None, scores)
            print(f"Refitting on all {len(rows.labels)} rows.")
            return Fitted(_refitted(rows, members), scores)
    except ValueError as error:
        raise InputError(f"scikit-learn refused to fit: {error}", "Check the inputs.") from error


def _refitted(rows: Rows, members: list[Member]) -> Any:
    raw_rows, classes = rows.raw_rows(np.ones(len(rows.labels), bool)), rows.task == "classification"
    rare_class = classes and pd.Series(rows.labels).value_counts().min() < 2
    built = [
        sklearn_estimators.build(rows.task, member.inputs, raw_rows.output_kinds(), rare_class=rare_class)
        for member in members
    ]
    encoder, estimator = (
        built[0] if len(built) == 1 else ("passthrough", blending.mean_of(built, members, rows))
    )
    if classes and rows.labels.dtype.kind == "f":
        estimator = portable("raw_rows").AnyLabels(estimator)
    weighted = {"model__sample_weight": rows.weights} if rows.weights is not None and len(built) == 1 else {}
    return Pipeline([("rows", raw_rows), ("encode", encoder), ("model", estimator)]).fit(
        rows.frame, rows.labels, **weighted
    )
