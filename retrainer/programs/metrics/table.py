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
        task: The task that it applies to. A forecast is also a regression.
        goal: Whether more is better.
        formula: Gives an array with the score under each weighting of the rows, and NaN where undefined.
        needs_probabilities: It cannot score a model that gives only labels.
        weighs_rows_equally: A rare class hardly moves it, so the gate needs few rows of such a class.
        best_constant: What a first model must beat. `usual` is the mean, or the commonest class.
        second_opinion: The metric on which a first model may beat that constant instead.
        needs_positive: It speaks of the positive class, so a verdict names that class.
        threshold_by: For a metric of decisions, what the threshold is chosen for.
        is_own: It is a user's function, so nothing is known of its scale.
    """

    name: str
    task: Literal["classification", "regression", "forecasting"]
    goal: Goal
    formula: Callable[[WeightedRows], Any]
    needs_probabilities: bool = False
    weighs_rows_equally: bool = False
    best_constant: Literal["usual", "median", "positive", "negative", "best_class"] = "usual"
    second_opinion: str | None = None
    needs_positive: bool = False
    threshold_by: Literal["cost", "f1", "balanced_accuracy"] | None = None
    is_own: bool = False


def _roc_auc(rows: WeightedRows) -> Any:
    return rows.mean_over_classes(rows.area_under_roc, rows.ranked_classes)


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


def _precision(rows: WeightedRows) -> Any:
    # As in scikit-learn, it is 0 for a class that is never predicted.
    flagged = rows.predicted_counts
    precision = rows.true_positives / (flagged + (flagged == 0))
    return rows.mean_over_classes(lambda label: precision[:, label], rows.positive_classes)


def _recall(rows: WeightedRows) -> Any:
    recall = rows.true_positives / rows.actual_counts
    return rows.mean_over_classes(lambda label: recall[:, label], rows.positive_classes)


def _average_precision(rows: WeightedRows) -> Any:
    return rows.mean_over_classes(rows.average_precision, rows.positive_classes)


def _brier(rows: WeightedRows) -> Any:
    # With two classes, each one's error is the other's over again.
    return rows.mean(rows.squared_error_of_probabilities) / (2 if rows.classes == 2 else 1)


def _cost(rows: WeightedRows) -> Any:
    return rows.mean(rows.cost_of_each)


def _rmse(rows: WeightedRows) -> Any:
    return rows.mean((rows.predicted - rows.truth) ** 2) ** 0.5


def _mae(rows: WeightedRows) -> Any:
    return rows.mean(abs(rows.predicted - rows.truth))


def _r2(rows: WeightedRows) -> Any:
    centred = rows.truth - rows.truth.mean()
    variance = rows.mean(centred**2) - rows.mean(centred) ** 2
    return 1 - rows.mean((rows.predicted - rows.truth) ** 2) / variance


def _mase(rows: WeightedRows) -> Any:
    # A series that has never changed has no scale, and is left out.
    scaled = rows.scaled(abs(rows.predicted - rows.truth))
    return rows.mean(scaled) / rows.mean(rows.scaled(rows.scales))


def _wape(rows: WeightedRows) -> Any:
    return rows.mean(abs(rows.predicted - rows.truth)) / rows.mean(abs(rows.truth))


def _quantile_loss(rows: WeightedRows) -> Any:
    return 2 * rows.mean(rows.pinball_loss) / rows.mean(abs(rows.truth))


def _of_decisions(
    name: str, formula: Callable[[WeightedRows], Any], constant: Literal["negative", "positive"]
) -> Metric:
    """Precision alone is best when hardly a row is flagged, and recall when all are. F1 weighs the two."""
    return Metric(
        name,
        "classification",
        "maximize",
        formula,
        best_constant=constant,
        needs_positive=True,
        threshold_by="f1",
    )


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
        Metric(
            "balanced_accuracy",
            "classification",
            "maximize",
            _balanced_accuracy,
            threshold_by="balanced_accuracy",
        ),
        _of_decisions("f1", _f1, "positive"),
        _of_decisions("precision", _precision, "positive"),
        # Flagging every row has perfect recall, so that constant would keep every model out.
        _of_decisions("recall", _recall, "negative"),
        Metric(
            "average_precision",
            "classification",
            "maximize",
            _average_precision,
            needs_probabilities=True,
            needs_positive=True,
        ),
        Metric(
            "brier", "classification", "minimize", _brier, needs_probabilities=True, weighs_rows_equally=True
        ),
        Metric(
            "cost",
            "classification",
            "minimize",
            _cost,
            best_constant="best_class",
            needs_positive=True,
            threshold_by="cost",
        ),
        Metric("rmse", "regression", "minimize", _rmse),
        Metric("mae", "regression", "minimize", _mae, best_constant="median"),
        Metric("r2", "regression", "maximize", _r2),
        Metric("mase", "forecasting", "minimize", _mase),
        Metric("wape", "forecasting", "minimize", _wape),
        Metric("quantile_loss", "forecasting", "minimize", _quantile_loss),
    )
}
GOALS = {name: each.goal for name, each in METRICS.items()}
BY_TASK = {
    task: {name: each.goal for name, each in METRICS.items() if each.task == task}
    for task in ("classification", "regression", "forecasting")
}
BY_TASK["forecasting"] |= BY_TASK["regression"]
# Stands in for a metric that needs probabilities, when a model gives none.
FALLBACK_METRIC = "balanced_accuracy"
# What a bundled trainer logs its rule for decisions as.
THRESHOLD, BALANCE = "threshold", "balance"
# What a bundled trainer logs about the machine that it used.
USAGE = ("peak_memory_mb", "cpu_cores_used", "cpu_cores", "gpu_percent", "peak_gpu_memory_mb")
# Set for a trial, as JSON: the sweep's metric, its goal, and the best score of the trials before.
BAR_VARIABLE = "RETRAINER_SCORE_TO_BEAT"


def metric_named(name: str) -> Metric:
    """The table's row. Raises InputError for a name that has none."""
    if name not in METRICS:
        raise InputError(f"There is no metric called {name!r}.", suggest(name, METRICS, "metrics"))
    return METRICS[name]


def usable_metric(asked: Metric, *probabilities: Any) -> Metric:
    """The stand-in, if the metric needs probabilities and any of these models has None."""
    lacking = asked.needs_probabilities and any(each is None for each in probabilities)
    return METRICS[FALLBACK_METRIC] if lacking else asked


def default_metric(task: str | None, classes: int) -> str:
    if task in ("regression", "forecasting"):
        return "rmse" if task == "regression" else "mase"
    return "roc_auc" if classes == 2 else "log_loss"
