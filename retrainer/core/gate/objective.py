"""Reads the owner's idea of a good model from a spec. The user's function is read here, and never run."""

import ast

from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset
from retrainer.core.spec import Spec
from retrainer.core.spec.documents import read_text
from retrainer.programs.metrics.objective import Objective, OwnMetric
from retrainer.programs.metrics.table import METRICS, default_metric
from retrainer.programs.portable.cells.canonical import sorted_classes
from retrainer.programs.training.catalog.hyperparameters import CONSTRAINTS

# It is kept with each version, and may go on a job's command line.
_MOST_SOURCE = 32_000


def own_metric(spec: Spec) -> OwnMetric | None:
    promote, file = spec.promote, spec.metric_file
    if not (file and promote.function and promote.metric_name and promote.goal):
        return None
    if not file.is_file():
        raise UsageError(f"promote.metric names {file}, which does not exist.", "It is relative to the spec.")
    if len(source := read_text(file)) > _MOST_SOURCE:
        raise UsageError(
            f"{file.name} has over {_MOST_SOURCE:,} characters.", "Give the metric a file of its own."
        )
    try:
        ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{file.name} is not valid Python: {error}.", "Correct it.") from None
    if promote.function[1] not in source:
        raise UsageError(f"{file.name} has no function {promote.function[1]!r}.", "Check promote.metric.")
    return OwnMetric(promote.metric_name, promote.goal, source)


def built_in_metric(spec: Spec, data: Dataset) -> str:
    """The gate's metric. Where no job runs the user's function, the task's default stands in for it."""
    named = None if spec.promote.function else spec.promote.metric_name
    return named or default_metric(data.scored_as, data.classes)


def threshold_for(spec: Spec, data: Dataset) -> str | float | None:
    """The metric that a threshold should be chosen for, or the spec's own. None leaves the likelier class."""
    if data.positive is None or (spec.promote.threshold == 0.5 and len(data.labels) <= 2):
        return None
    if spec.promote.threshold or data.costs:
        return spec.promote.threshold or "cost"
    metric = METRICS.get(spec.promote.metric or "")
    # Among several classes, balanced accuracy gives the positive one no part of its own.
    return metric.threshold_by if metric and (metric.needs_positive or len(data.labels) <= 2) else None


def _balance_for(spec: Spec, data: Dataset) -> str | None:
    """For a mean over several classes. Each class's recall is best served as balanced accuracy is."""
    metric = METRICS.get(spec.promote.metric or "")
    if metric is None or len(data.labels) <= 2 or threshold_for(spec, data):
        return None
    return "balanced_accuracy" if metric.name == "recall" else metric.threshold_by


def objective_for(spec: Spec, data: Dataset) -> Objective | None:
    """What a bundled trainer must be told. None if neither its model nor the best trial depends on it."""
    if data.series:
        return None
    ranking, threshold = (
        spec.sweep.objective.primary_metric if spec.sweep else None,
        threshold_for(spec, data),
    )
    function = own_metric(spec) if ranking == spec.promote.metric_name else None
    is_usual = data.positive is None or (
        len(data.labels) == 2 and data.positive == sorted_classes(data.labels)[-1]
    )
    depends = ranking in METRICS and METRICS[ranking].needs_positive and (not is_usual or ranking == "cost")
    balance, median = _balance_for(spec, data), spec.regression_metric == "mae" or None
    # A constraint speaks of the positive class.
    if not (threshold or function or depends or balance or median or CONSTRAINTS in spec.train.inputs):
        return None
    return Objective(data.positive, data.costs, threshold, function, balance=balance, median=median)
