from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from retrainer.programs.common.errors import InputError
from retrainer.programs.metrics.table import METRICS, Metric
from retrainer.programs.metrics.weighted_rows import WeightedRows


def reference(name, rows, weights):
    truth, predicted, probabilities, binary = (
        rows.truth,
        rows.predicted,
        rows.probabilities,
        rows.classes == 2,
    )
    if name == "mase":
        return metrics.mean_absolute_error(
            truth / rows.scales, predicted / rows.scales, sample_weight=weights
        )
    if name in ("wape", "quantile_loss"):
        said = {0.5: predicted} | ({} if name == "wape" else {0.1: rows.bounds[:, 0], 0.9: rows.bounds[:, 1]})
        losses = [metrics.mean_pinball_loss(truth, said[q], alpha=q, sample_weight=weights) for q in said]
        return 2 * np.mean(losses) / np.average(abs(truth), weights=weights)
    if name == "cost":
        matrix = metrics.confusion_matrix(
            truth == rows.positive, predicted == rows.positive, sample_weight=weights
        )
        return (80 * matrix[1, 0] + 15 * matrix[0, 1]) / matrix.sum()
    positive, each = rows.positive, np.eye(rows.classes)[truth] if rows.classes else None
    labels = {"average": "macro", "labels": [positive] if positive is not None else [1] if binary else None}
    if name == "average_precision":
        columns = labels["labels"] or slice(None)
        return metrics.average_precision_score(
            each[:, columns], probabilities[:, columns], sample_weight=weights
        )
    function, given, options = {
        "roc_auc": (
            metrics.roc_auc_score,
            probabilities[:, 1] if binary else probabilities,
            {"multi_class": "ovr"},
        ),
        "log_loss": (metrics.log_loss, probabilities, {}),
        "accuracy": (metrics.accuracy_score, predicted, {}),
        "balanced_accuracy": (metrics.balanced_accuracy_score, predicted, {}),
        "f1": (metrics.f1_score, predicted, labels),
        "precision": (metrics.precision_score, predicted, labels),
        "recall": (metrics.recall_score, predicted, labels),
        "brier": (metrics.brier_score_loss, probabilities, {}),
        "rmse": (metrics.root_mean_squared_error, predicted, {}),
        "mae": (metrics.mean_absolute_error, predicted, {}),
        "r2": (metrics.r2_score, predicted, {}),
    }[name]
    return function(truth, given, sample_weight=weights, **options)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", range(8))
def test_each_formula_gives_scikit_learns_score_under_any_weights(name, seed):
    random = np.random.default_rng(seed)
    buckets, weights = random.integers(0, 9, 80), random.integers(1, 4, (2, 9))
    if METRICS[name].task != "classification":
        rows = WeightedRows(*random.normal(5, 1, (2, 80)), None, 0, buckets, weights)
        if METRICS[name].task == "forecasting":
            rows = replace(rows, scales=random.lognormal(size=80), bounds=random.normal((4, 6), 1, (80, 2)))
    else:
        classes = 2 + seed % 2
        # Whole numbers make ties.
        counts = random.integers(1, 5, (80, classes))
        probabilities = counts / counts.sum(axis=1, keepdims=True)
        truth = random.integers(0, classes, 80)
        rows = WeightedRows(truth, counts.argmax(axis=1), probabilities, classes, buckets, weights)
        rows = replace(rows, costs=(80, 15), positive=0 if seed % 4 > 1 or name == "cost" else None)
    counted = random.lognormal(size=80) * (np.arange(80) > 3) if seed > 3 else None
    rows, each_row = replace(rows, row_weights=counted), 1 if counted is None else counted
    expected = [reference(name, rows, each[buckets] * each_row) for each in weights]
    assert [replace(rows, weights=each[None]).scores(name)[0] for each in weights] == pytest.approx(expected)
    # Several weightings at once rank the rows in steps.
    assert rows.scores(name) == pytest.approx(expected, abs=0.01 if name == "average_precision" else 1e-9)


def test_an_unknown_metric_is_refused_and_the_nearest_is_named():
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        WeightedRows(np.array([0, 1]), np.array([0, 1]), None, 2).scores("acuracy")


def test_a_new_row_is_computed_and_one_that_needs_probabilities_is_left_out_without_them(monkeypatch):
    error_rate = Metric("error_rate", "classification", "minimize", lambda r: r.mean(r.truth != r.predicted))
    monkeypatch.setitem(METRICS, "error_rate", error_rate)
    scores = WeightedRows(np.array([0, 1, 1, 1]), np.array([0, 1, 1, 0]), None, 2).all_scores()
    assert (scores["error_rate"], "roc_auc" in scores, "rmse" in scores) == (0.25, False, False)
