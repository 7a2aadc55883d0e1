"""Fits a scikit-learn model: once for each fold to validate it, and again on all the rows."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from ...common.errors import InputError, listed
from ...portable import portable
from ..catalog.hyperparameters import AUTO, model_of, obeys_constraints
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
    # The default model's matrices are small. More threads of BLAS only spin, and make its fit no faster.
    threads = threadpool_limits(1, user_api="blas") if family == AUTO else nullcontext()
    with threads, _fitting(quietly=family in (AUTO, sklearn_estimators.NETWORK, "kernel")):
        if family == AUTO:
            wanted = default_model.members_for(training)
        else:
            wanted = (
                blending.members_for(inputs, training) if family == sklearn_estimators.BLEND else [inputs]
            )
        if training.constraints and len(wanted) > 1:
            wanted = [*filter(obeys_constraints, wanted)]
        members = blending.weighted(cross_validated(training, wanted), training)
        is_blend, sharpness = family in (AUTO, sklearn_estimators.BLEND), 1.0
        answers: list[Any] = [
            sum(each.weight * each.answers[fold] for each in members) for fold in range(len(training.folds))
        ]
        if family == AUTO and len(rows.targets[0]) > 2:
            sharpness = blending.sharpness_for(np.concatenate(answers), training)
            answers = [blending.sharpened(each, sharpness) for each in answers]
        scores = mean_over_folds(blending.scores_of(answers, training))
        validated = Validated(inputs if is_blend else members[0].inputs, np.concatenate(answers))
        if is_outdone(scores):
            return Fitted(None, scores, validated=validated)
        print(f"Refitting on all {len(rows.labels)} rows.")
        model = _mean_of(training, members, sharpness) if is_blend else _refitted(training, members[0].inputs)
        return Fitted(model, scores, _needs(inputs), validated)


def refit(training: Training) -> Fitted:
    """Its inputs are a validated model's, which hold any number of rounds that validation chose."""
    if model_of(training.settings) in (AUTO, sklearn_estimators.BLEND):
        return fit(training)
    with _fitting(quietly=True):
        return Fitted(_refitted(training, training.settings), {}, _needs(training.settings))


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


def _refitted(training: Training, inputs: dict[str, Any]) -> Any:
    return _on_raw_rows(training.rows, fitted_on_all(training, inputs, training.rows.labels).steps)


def _mean_of(training: Training, members: list[Member], sharpness: float) -> Any:
    models, weights = (
        [fitted_on_all(training, each.inputs) for each in members],
        [each.weight for each in members],
    )
    mean = portable("output_layer").Mean(
        models, weights, training.rows.targets[0], coded=True, sharpness=sharpness
    )
    return _on_raw_rows(training.rows, [("model", mean.estimator())])


def _on_raw_rows(rows: Rows, steps: list[Any]) -> Any:
    return Pipeline([("rows", rows.raw_rows(np.ones(len(rows.labels), bool)).fit(rows.frame)), *steps])
