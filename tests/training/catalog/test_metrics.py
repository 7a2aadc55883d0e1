import numpy as np
import pytest
from sklearn import metrics

from retrainer.training.catalog.metrics import METRICS, Metric
from retrainer.training.catalog.weighted_rows import WeightedRows
from retrainer.training.common.errors import InputError


def reference(name, rows, weights):
    truth, predicted, probabilities, binary = (
        rows.truth,
        rows.predicted,
        rows.probabilities,
        rows.classes == 2,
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
        "f1": (metrics.f1_score, predicted, {"average": "binary" if binary else "macro"}),
        "rmse": (metrics.root_mean_squared_error, predicted, {}),
        "mae": (metrics.mean_absolute_error, predicted, {}),
        "r2": (metrics.r2_score, predicted, {}),
    }[name]
    return function(truth, given, sample_weight=weights, **options)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_each_formula_gives_scikit_learns_score_under_any_weights(name, seed):
    random = np.random.default_rng(seed)
    buckets, weights = random.integers(0, 9, 80), random.integers(1, 4, (2, 9))
    if METRICS[name].task == "regression":
        rows = WeightedRows(*random.normal(5, 1, (2, 80)), None, 0, buckets, weights)
    else:
        classes = 2 + seed % 2
        # Whole numbers make ties.
        counts = random.integers(1, 5, (80, classes))
        probabilities = counts / counts.sum(axis=1, keepdims=True)
        truth = random.integers(0, classes, 80)
        rows = WeightedRows(truth, counts.argmax(axis=1), probabilities, classes, buckets, weights)
    assert rows.scores(name) == pytest.approx([reference(name, rows, each[buckets]) for each in weights])


def test_an_unknown_metric_is_refused_and_the_nearest_is_named():
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        WeightedRows(np.array([0, 1]), np.array([0, 1]), None, 2).scores("acuracy")


def test_a_new_row_is_computed_and_one_that_needs_probabilities_is_left_out_without_them(monkeypatch):
    error_rate = Metric("error_rate", "classification", "minimize", lambda r: r.mean(r.truth != r.predicted))
    monkeypatch.setitem(METRICS, "error_rate", error_rate)
    scores = WeightedRows(np.array([0, 1, 1, 1]), np.array([0, 1, 1, 0]), None, 2).all_scores()
    assert (scores["error_rate"], "roc_auc" in scores, "rmse" in scores) == (0.25, False, False)
