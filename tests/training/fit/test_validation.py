import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from retrainer.programs.training.fit.validation import score


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_agree_with_scikit_learn_however_labels_are_spelled(classes):
    random = np.random.default_rng(classes)
    truth, probabilities = random.integers(0, classes, 200), random.dirichlet(np.ones(classes), 200)
    predicted = probabilities.argmax(axis=1)
    table = pd.DataFrame(
        {"prediction": predicted} | {f"probability_{c}": probabilities[:, c] for c in range(classes)}
    )
    binary = classes == 2
    assert score("classification", [f"{label}.0" for label in truth], table.astype(str)) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "f1": metrics.f1_score(truth, predicted, average="binary" if binary else "macro"),
            "precision": metrics.precision_score(truth, predicted, average="binary" if binary else "macro"),
            "recall": metrics.recall_score(truth, predicted, average="binary" if binary else "macro"),
            "average_precision": metrics.average_precision_score(
                truth, probabilities[:, 1] if binary else probabilities
            ),
            "brier": metrics.brier_score_loss(truth, probabilities),
            "log_loss": metrics.log_loss(truth, probabilities),
            "roc_auc": metrics.roc_auc_score(
                truth, probabilities[:, 1] if binary else probabilities, multi_class="ovr"
            ),
        }
    )


def test_a_class_that_the_model_never_saw_costs_much_but_not_infinitely():
    table = pd.DataFrame({"prediction": ["a", "a"], "probability_a": [1.0, 1.0]})
    assert 10 < score("classification", ["a", "new"], table)["log_loss"] < 20


def test_predictions_that_are_not_finite_have_no_score():
    assert score("regression", ["1", "2"], pd.DataFrame({"prediction": ["1", ""]})) == {}
    assert score("regression", ["1", "3"], pd.DataFrame({"prediction": [1, 1]}))["mae"] == 1
