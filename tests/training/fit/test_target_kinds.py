"""Counts, amounts, skewed money, costs and many classes, in every bundled trainer."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import balanced_accuracy_score, f1_score, log_loss
from threadpoolctl import threadpool_info, threadpool_limits

from retrainer.programs.metrics.objective import Objective
from retrainer.programs.portable.target_encoding import TargetMeans
from tests.trainers import together

pytestmark = together

EACH_TRAINER = [
    ("sklearn",),
    ("xgboost", "--n_estimators=150"),
    ("pytorch", "--epochs=15"),
    ("tensorflow", "--epochs=15"),
]
NAMED = [
    ("sklearn", f"--model={each}", "--n_estimators=40") for each in ("linear", "blend", "neural_network")
]
each_trainer = pytest.mark.parametrize("recipe", EACH_TRAINER, ids=lambda each: each[0])
each_model = pytest.mark.parametrize("recipe", [*EACH_TRAINER, *NAMED], ids=lambda each: "".join(each[:2]))


def fitted(train, recipe, rows, **objective):
    return train(recipe[0], rows, "y", *recipe[1:], f"--owner-objective={Objective(**objective).packed()}")


def normal(rows, names, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, len(names))).round(3), columns=list(names)), random


def test_a_count_is_fitted_about_as_well_as_by_its_true_model(train):
    features, random = normal(6000, "abc")
    y = np.minimum(random.poisson(np.exp(1 + 0.5 * features.a - 0.25 * features.b)), 15)
    model = train("sklearn", features.assign(y=y)[:2000], "y")
    rival = PoissonRegressor(alpha=0).fit(features[:2000], y[:2000])

    ours, theirs = (each.predict(features[2000:]) for each in (model, rival))

    assert np.std(ours - y[2000:]) < 1.03 * np.std(theirs - y[2000:])
    assert ours.sum() == pytest.approx(y[2000:].sum(), rel=0.03)


@each_model
def test_skewed_money_is_fitted_for_the_absolute_error(train, recipe):
    features, random = normal(8000, "abce")
    y = np.exp(5 + (features[["a", "b", "c"]] > 0).sum(axis=1) + random.normal(0, 1.2, 8000)).round(2)
    rival = HistGradientBoostingRegressor(loss="absolute_error", max_leaf_nodes=8, random_state=0)
    models = (
        fitted(train, recipe, features.assign(y=y)[:2500], median=True),
        rival.fit(features[:2500], y[:2500]),
    )

    ours, theirs = (each.predict(features[2500:]) for each in models)

    assert np.abs(ours - y[2500:]).mean() < 1.04 * np.abs(theirs - y[2500:]).mean()
    assert np.mean(ours > y[2500:]) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("flag", ["--model=gradient_boosting", "--model=auto"])
def test_claims_that_are_mostly_zero_are_fitted_for_the_absolute_error(train, flag):
    features, random = normal(5000, "ab")
    y = (random.random(5000) < expit(2.5 * features.a - 2)) * np.exp(6 + 0.4 * features.b).round(2)

    model = fitted(train, ("sklearn", flag), features.assign(y=y)[:2000], median=True)

    assert np.abs(model.predict(features[2000:]) - y[2000:]).mean() < 0.75 * y[2000:].mean()


def test_an_amount_that_was_zero_until_the_newest_rows_gets_a_model(train):
    features, _ = normal(1500, "a")
    days = pd.date_range("2020-01-01", periods=1500).astype(str)
    rows = features.assign(day=days, y=np.where(np.arange(1500) < 1300, 0, 5 + features.a.abs()))

    answers = train("sklearn", rows, "y", "--time=day", "--task=regression").predict(rows)

    assert answers[-100:].mean() > answers[:100].mean()


@pytest.mark.parametrize("model", ["linear", "random_forest"])
def test_skewed_noise_around_any_level_is_fitted_by_its_median(train, model):
    features, random = normal(1500, "a")
    y = 3 * features.a + random.exponential(2, 1500)
    found = fitted(
        train, ("sklearn", f"--model={model}", "--min_samples_leaf=30"), features.assign(y=y), median=True
    )

    assert np.mean(found.predict(features) > y) == pytest.approx(0.5, abs=0.06)


@each_model
def test_an_amount_is_never_negative_and_a_placeholder_is_a_blank(train, recipe):
    features, random = normal(800, "ab")
    y = random.poisson(np.exp(-0.5 + 1.2 * features.a)) * random.uniform(8, 12, 800)
    model = fitted(train, recipe, features.assign(y=y))
    asked = pd.DataFrame({"a": [9999999, -999, 2**31 - 1, 8888, 998, 1000, np.nan], "b": 0.0})

    with pytest.warns(UserWarning, match="'a' holds 9999999.* counts as blank"):
        answers = model.predict(asked)

    assert model.predict(features * 2).min() >= 0
    assert answers == pytest.approx([answers[-1]] * len(asked))
    assert answers[0] < y.max()


@pytest.mark.parametrize("flags", [[], ["--model=linear"], ["--model=linear", "--log_target=true"]])
def test_a_trend_goes_on_past_the_training_range(train, flags):
    week = np.linspace(0, 100, 400)
    rows = pd.DataFrame({"week": week, "y": 50 + 3 * week + np.random.default_rng(0).normal(0, 5, 400)})

    later = train("sklearn", rows, "y", *flags).predict(pd.DataFrame({"week": [120, 200, 500]}))

    assert later[0] > rows.y.max()
    # A logarithm is the wrong scale for this line, so it may overshoot, but not explode.
    assert later == pytest.approx([410, 650, 1550], rel=1 if len(flags) == 2 else 0.25)


def test_a_quantity_of_either_sign_has_no_floor_and_one_of_losses_has_a_ceiling(train):
    features, _ = normal(300, "a")
    far = pd.DataFrame({"a": [-8, 8]})

    free, capped = (
        train("sklearn", features.assign(y=y), "y", "--model=linear") for y in (features.a, features.a - 5)
    )

    assert free.predict(far) == pytest.approx([-8, 8], abs=0.1)
    assert capped.predict(far) == pytest.approx([-13, 0], abs=0.1)


def payments(rows):
    features, random = normal(rows, "abc")
    chance = expit(2.6 * features.a - 5)
    others = np.where(features.b + random.normal(0, 0.5, rows) > 0.5, "refund", "ok")
    return features, np.where(random.random(rows) < chance, "fraud", others), chance


@each_trainer
def test_costs_decide_among_three_classes(train, recipe):
    features, y, chance = payments(12_000)
    model = fitted(
        train, recipe, features.assign(y=y)[:2500], positive="fraud", costs=(100, 2), threshold="cost"
    )

    def cost(flagged):
        return np.where(y == "fraud", 100 * ~flagged, 2 * flagged)[2500:].mean()

    said = model.predict(features)
    assert cost(said == "fraud") < 1.35 * cost(chance > 2 / 102)
    assert np.mean((said == y)[said != "fraud"]) > 0.8


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1"])
def test_a_mean_over_classes_gets_decisions_that_favour_the_rare_ones(train, metric):
    features, random = normal(15_000, "ab")
    y = (
        np.column_stack([0 * features.a, features.a - 3, features.b - 3]) + random.gumbel(size=(15_000, 3))
    ).argmax(1)
    rows = features.assign(y=(y := np.array(list("xyz"))[y]))[:3000]
    scored = {
        "balanced_accuracy": balanced_accuracy_score,
        "f1": lambda *each: f1_score(*each, average="macro"),
    }

    ours, plain = (
        scored[metric](y[3000:], fitted(train, NAMED[0], rows, balance=each).predict(features[3000:]))
        for each in (metric, None)
    )

    assert ours > plain + 0.05


def test_hundreds_of_small_classes_are_learned_as_well_as_by_a_linear_model(train):
    features, random = normal(2400, "abcdefgh")
    y = random.permutation(2400) % 200
    features += 2 * random.normal(size=(200, 8)).round(2)[y]
    towns = [f"town {each}" for each in random.integers(0, 300, 2400)]
    rows = features.assign(town=towns, y=(y := np.array([f"k{each}" for each in y])))
    known = np.flatnonzero(pd.Series(y).groupby(y).cumcount() < 8)
    model = train("sklearn", rows.iloc[known], "y").get_raw_model()
    rival = LogisticRegression().fit(features.iloc[known], y[known])

    ours = log_loss(rows.y.drop(known), model.predict_proba(rows.drop(known)))

    assert ours < 1.15 * log_loss(rows.y.drop(known), rival.predict_proba(features.drop(known)))


def test_the_default_model_spends_no_second_thread_of_blas(train, monkeypatch):
    threads, fit = set(), LogisticRegression.fit

    def watched(self, X, y, sample_weight=None):
        threads.update(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(LogisticRegression, "fit", watched)
    features, _ = normal(300, "ab")
    with threadpool_limits(2, user_api="blas"):
        train("sklearn", features.assign(y=features.a > 0), "y")

    assert threads == {1}


def test_a_category_costs_no_more_columns_as_the_classes_grow_and_still_tells_them_apart():
    classes = np.arange(4000) % 400
    encoder = TargetMeans(classifies=True).fit(cells := classes.astype(str).astype(object)[:, None], classes)

    encoded = encoder.transform(cells[:400])

    assert encoded.shape == (400, 24)
    assert len(np.unique(encoded > 0, axis=0)) == 400
