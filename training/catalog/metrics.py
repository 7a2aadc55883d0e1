"""The table of metrics. To add one, write its formula and give it a row in METRICS.

Trainers, sweeps, the gate and its bootstrap all compute a metric from that formula. This module is imported
to check a spec, so it does not import NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..common.errors import InputError, suggest

if TYPE_CHECKING:
    from .weighted_rows import WeightedRows

Goal = Literal["maximize", "minimize"]


@dataclass(frozen=True)
class Metric:
    """One way to score predictions.

    Attributes:
        name: What a spec calls it, and what a trainer logs it as.
        task: The task that it applies to.
        goal: Whether more is better.
        formula: Gives an array with the score under each weighting of the rows, and NaN where undefined.
        needs_probabilities: It cannot score a model that gives only labels.
        weighs_rows_equally: A rare class hardly moves it, so the gate needs few rows of such a class.
        best_constant: What a first model must beat. `usual` is the mean, or the commonest class.
        second_opinion: The metric on which a first model may beat that constant instead.
    """

    name: str
    task: Literal["classification", "regression"]
    goal: Goal
    formula: Callable[[WeightedRows], Any]
    needs_probabilities: bool = False
    weighs_rows_equally: bool = False
    best_constant: Literal["usual", "median", "positive"] = "usual"
    second_opinion: str | None = None


def _roc_auc(rows: WeightedRows) -> Any:
    return rows.mean_over_classes(rows.area_under_roc, rows.positive_classes)


def _log_loss(rows: WeightedRows) -> Any:
    return rows.mean(-rows.log_probability_of_truth)


def _accuracy(rows: WeightedRows) -> Any:
    return rows.mean(rows.predicted == rows.truth)


def _balanced_accuracy(rows: WeightedRows) -> Any:
    recall = rows.true_positives / rows.actual_counts
    return rows.mean_over_classes(lambda label: recall[:, label], rows.present_classes)


def _f1(rows: WeightedRows) -> Any:
    f1 = 2 * rows.true_positives / (rows.actual_counts + rows.predicted_counts)
    return rows.mean_over_classes(lambda label: f1[:, label], rows.positive_classes)


def _rmse(rows: WeightedRows) -> Any:
    return rows.mean((rows.predicted - rows.truth) ** 2) ** 0.5


def _mae(rows: WeightedRows) -> Any:
    return rows.mean(abs(rows.predicted - rows.truth))


def _r2(rows: WeightedRows) -> Any:
    centred = rows.truth - rows.truth.mean()
    variance = rows.mean(centred**2) - rows.mean(centred) ** 2
    return 1 - rows.mean((rows.predicted - rows.truth) ** 2) / variance


METRICS = {
    each.name: each
    for each in (
        Metric("roc_auc", "classification", "maximize", _roc_auc, needs_probabilities=True),
        Metric(
            "log_loss",
            "classification",
            "minimize",
            _log_loss,
            needs_probabilities=True,
            weighs_rows_equally=True,
            # A model that is too sure of itself may lose on log loss, and still be right far more often.
            second_opinion="accuracy",
        ),
        Metric("accuracy", "classification", "maximize", _accuracy, weighs_rows_equally=True),
        Metric("balanced_accuracy", "classification", "maximize", _balanced_accuracy),
        Metric("f1", "classification", "maximize", _f1, best_constant="positive"),
        Metric("rmse", "regression", "minimize", _rmse),
        Metric("mae", "regression", "minimize", _mae, best_constant="median"),
        Metric("r2", "regression", "maximize", _r2),
    )
}
GOALS = {name: each.goal for name, each in METRICS.items()}
BY_TASK = {
    task: {name: each.goal for name, each in METRICS.items() if each.task == task}
    for task in ("classification", "regression")
}
# Stands in for a metric that needs probabilities, when a model gives none.
FALLBACK_METRIC = "balanced_accuracy"
# What a bundled trainer logs about the machine that it used.
USAGE = ("peak_memory_mb", "cpu_cores_used", "cpu_cores", "gpu_percent", "peak_gpu_memory_mb")
# Set for a trial, as JSON: the sweep's metric, its goal, and the best score of the trials before.
BAR_VARIABLE = "RETRAINER_SCORE_TO_BEAT"


def metric_named(name: str) -> Metric:
    """The table's row. Raises InputError for a name that has none."""
    if name not in METRICS:
        raise InputError(f"There is no metric called {name!r}.", suggest(name, METRICS, "metrics"))
    return METRICS[name]


def default_metric(task: str | None, classes: int) -> str:
    if task == "regression":
        return "rmse"
    return "roc_auc" if classes == 2 else "log_loss"
