"""Thresholds and weights in the bundled trainers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from retrainer.programs.metrics.objective import Objective
from retrainer.programs.training.fit.validation import best_threshold

RECIPES = [
    ("sklearn", "--model=linear"),
    ("sklearn", "--model=blend"),
    ("sklearn", "--early_stopping_rounds=5"),
    ("xgboost", "--n_estimators=40"),
    ("pytorch", "--epochs=8"),
    ("tensorflow", "--epochs=8"),
]


@pytest.mark.parametrize("sureness", [0.5, 1, 3])
def test_the_threshold_is_where_the_real_chance_breaks_even_however_sure_the_model_is(sureness):
    random = np.random.default_rng(0)
    odds = random.normal(-1, 1.5, 20_000)
    actual = random.random(len(odds)) < expit(odds)
    found = best_threshold(actual, expit(sureness * odds), None, "cost", (80, 15))
    assert expit(logit(found) / sureness) == pytest.approx(15 / 95, abs=0.01)


def test_classes_that_lie_apart_are_cut_between_them_and_one_class_gives_no_threshold():
    actual = np.arange(100) < 30
    assert best_threshold(actual, np.where(actual, 0.99, 0.01), None, "f1", None) == pytest.approx(0.5)
    assert best_threshold(actual & False, np.linspace(0, 1, 100), None, "f1", None) is None


@pytest.mark.parametrize(("trainer", "flag"), RECIPES)
def test_weights_decide_what_is_learned_and_the_model_holds_its_threshold(train, trainer, flag):
    random = np.random.default_rng(0)
    x, trusted = random.normal(size=900).round(4), np.arange(900) % 3 == 0
    # Most rows say the opposite, and count for next to nothing.
    fraud = (x + random.normal(scale=0.5, size=900) > 0) == trusted
    rows = pd.DataFrame({"x": x, "w": np.where(trusted, 500, 1), "y": np.where(fraud, "fraud", "ok")})
    objective = Objective("fraud", (80, 15), "cost").packed()
    model = train(trainer, rows, "y", flag, "--weight-column=w", f"--owner-objective={objective}")
    fresh, raw = pd.DataFrame({"x": np.linspace(-2, 2, 200)}), model.get_raw_model()
    rated, threshold = raw.predict_proba(fresh)[:, 0], raw[-1].threshold
    assert (list(raw.feature_names_in_), rated[-20:].mean() > 0.6 > 0.4 > rated[:20].mean()) == (["x"], True)
    assert list(model.predict(fresh)) == list(np.where(rated >= threshold, "fraud", "ok"))
    assert (model.predict(fresh) == "fraud").sum() > (rated >= 0.5).sum()
