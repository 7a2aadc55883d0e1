"""Fits a scikit-learn model: once for each fold to validate it, and again on all the rows."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from ...common.errors import InputError, listed
from ...portable import portable
from ..catalog.hyperparameters import AUTO, model_of
from ..fit import sklearn_estimators
from ..fit.process_group import ProcessGroup, on_gpu
from ..fit.training import Fitted, Training, Validated, is_outdone, mean_over_folds
from ..fit.training_rows import Rows
from . import blending, default_model
from .sklearn_cv import Member, cross_validated, fitted_on_all


def join_process_group(device: str) -> AbstractContextManager[ProcessGroup]:
    on_gpu(device, "scikit-learn runs only on the CPU")
    return nullcontext(ProcessGroup())


def fit(training: Training) -> Fitted:
    rows, inputs = training.rows, training.settings
    sklearn_estimators.check_models([family := model_of(inputs)])
    if unused := sklearn_estimators.unused_inputs([family], rows.task, inputs):
        print(f"Note: {family} ignores the inputs {listed(unused)}.")
    training.log.parameters({"model": family})
    print(f"Fitting {family} on {training.plan}.")
    with _fitting(quietly=family in (AUTO, sklearn_estimators.NETWORK, "kernel")):
        if family == AUTO:
            wanted = default_model.members_for(training)
        else:
            wanted = (
                blending.members_for(inputs, training) if family == sklearn_estimators.BLEND else [inputs]
            )
        members = blending.weighted(cross_validated(training, wanted), training)
        scores = mean_over_folds(blending.scores_of(members, training))
        mean = [
            sum(each.weight * each.answers[fold] for each in members) for fold in range(len(training.folds))
        ]
        validated = Validated(members[0].inputs if len(wanted) == 1 else inputs, np.concatenate(mean))
        if is_outdone(scores):
            return Fitted(None, scores, validated=validated)
        print(f"Refitting on all {len(rows.labels)} rows.")
        model = _bagged(rows, members) if family == AUTO else _refitted(rows, members)
        return Fitted(model, scores, _needs(inputs), validated)


def refit(training: Training) -> Fitted:
    """Its inputs are a validated model's, which hold any number of rounds that validation chose."""
    if model_of(training.settings) in (AUTO, sklearn_estimators.BLEND):
        return fit(training)
    with _fitting(quietly=True):
        return Fitted(
            _refitted(training.rows, [Member(training.settings, [])]), {}, _needs(training.settings)
        )


@contextmanager
def _fitting(*, quietly: bool) -> Iterator[None]:
    """`quietly` is for models that are stopped before they converge on purpose."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "n_quantiles|n_components|The least populated|Using the fractional"
            )
            if quietly:
                warnings.filterwarnings("ignore", category=ConvergenceWarning)
            yield
    except ValueError as error:
        raise InputError(f"scikit-learn refused to fit: {error}", "Check the inputs.") from error


def _needs(inputs: dict[str, Any]) -> tuple[str, ...]:
    return (f"catboost=={version('catboost')}",) if inputs.get("model") == sklearn_estimators.CATBOOST else ()


def _built(rows: Rows, member: Member) -> tuple[Any, Any]:
    rare_class = rows.task == "classification" and np.bincount(rows.targets[1]).min() < 2
    kinds = rows.kinds(np.ones(len(rows.labels), bool), member.inputs)
    return sklearn_estimators.build(rows.task, member.inputs, kinds, rare_class=bool(rare_class))


def _refitted(rows: Rows, members: list[Member]) -> Any:
    every, built = np.ones(len(rows.labels), bool), [_built(rows, member) for member in members]
    encoder, estimator = built[0] if len(built) == 1 else (None, blending.mean_of(built, members, rows))
    if rows.task == "classification" and (rows.labels.dtype.kind == "f" or _needs(members[0].inputs)):
        estimator = portable("raw_rows").AnyLabels(estimator)
    if encoder is None:
        rest = Pipeline([("encode", "passthrough"), ("model", estimator)]).fit(rows.cells(every), rows.labels)
    else:
        rest = fitted_on_all(rows, encoder, estimator, rows.labels, members[0].inputs.get("half_life"))
    return Pipeline([("rows", rows.raw_rows(every).fit(rows.frame)), *rest.steps])


def _bagged(rows: Rows, members: list[Member]) -> Any:
    every, (classes, targets) = np.ones(len(rows.labels), bool), rows.targets
    raw_rows, models, weights = rows.raw_rows(every).fit(rows.frame), list[Any](), []
    for member in members:
        own = member.models
        # A fold's model lacks any column that only the fold's own rows fill.
        whole = len(own) > 1 and all(each[0].n_features_in_ == len(raw_rows.output_kinds()) for each in own)
        if not (whole and member.inputs["model"] in default_model.BAGGED):
            own = [fitted_on_all(rows, *_built(rows, member), targets, member.inputs.get("half_life"))]
        models += own
        weights += [member.weight / len(own)] * len(own)
    mean = portable("output_layer").Mean(models, weights, classes, coded=True)
    return Pipeline([("rows", raw_rows), ("model", mean.estimator())])
