import sys

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from retrainer.programs.training.catalog import ensemble_limits as limits
from retrainer.programs.training.catalog.search_spaces import ANCHORS
from retrainer.programs.training.fit import main
from retrainer.programs.training.fit.ensembling import Answers, select
from retrainer.programs.training.fit.mlflow_logger import RunLog
from tests.trainers import need_framework, together

pytestmark = together


def trials(errors, truth):
    same = (truth, np.zeros(len(truth)), np.ones(len(truth)), truth[:0])
    return [Answers({}, (truth + each)[:, None], *same) for each in errors]


@pytest.mark.parametrize("seed", range(10))
def test_the_weights_are_a_bounded_mean_that_beats_every_trial_with_errors_of_its_own(seed):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(20, 400)) * random.uniform(1, 2, (20, 1))

    weights = select(trials(errors, random.normal(size=400)), "rmse", anchors=range(seed % (ANCHORS + 1)))

    assert (weights.sum(), weights.min()) == (pytest.approx(1), 0)
    assert 1 < np.count_nonzero(weights) <= limits.MOST_MEMBERS
    assert (weights @ errors).std() < errors.std(axis=1).min()


@pytest.mark.parametrize(("anchors_error", "share"), [(1.05, 0.75), (1.2, 0.5), (1.4, 0.25), (9, 0)])
def test_an_anchor_keeps_less_the_worse_it_is(anchors_error, share):
    errors = np.outer([1, anchors_error], np.random.default_rng(0).normal(size=100))

    assert select(trials(errors, np.zeros(100)), "rmse", anchors=[1])[1] == share


def test_anchors_leave_a_place_for_a_trial_that_is_not_among_the_best_but_offsets_them():
    errors = np.outer([1, 1.01, 1.02, -1.1, *[1.2] * ANCHORS], np.random.default_rng(0).normal(size=100))

    assert select(trials(errors, np.zeros(100)), "rmse", anchors=range(4, 4 + ANCHORS))[3] > 0.2


def test_an_anchor_that_is_far_behind_leaves_its_share_to_the_others():
    errors = np.outer([1, 1.05, 1.05, 1.5], np.random.default_rng(0).normal(size=100))

    weights = select(trials(errors, np.zeros(100)), "rmse", anchors=[1, 2, 3])

    assert weights.tolist() == [0.25, 0.375, 0.375, 0]


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs trials and then the ensemble's job. Gives its model, or None, and what it logged."""
    random, logged = np.random.default_rng(0), {}
    frame = pd.DataFrame(random.normal(size=(500, 3)).round(3), columns=list("abc")).assign(t=range(500))
    frame["y"] = 3 * frame.a + 4 * (frame.b * frame.c > 0) + random.normal(size=500)
    monkeypatch.setattr(RunLog, "conclude", lambda _, metrics: logged.update(metrics))

    def job(folder, trainer, *words):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        monkeypatch.setattr(
            sys, "argv", ["train", "--data=../rows.csv", "--target=y", "--device=cpu", "--folds=3", *words]
        )
        logged.clear()
        main.train(trainer, None)
        return dict(logged)

    def run(candidates, *words, trainer="sklearn", metric="rmse", labels=None):
        need_framework(trainer)
        frame.assign(y=pd.qcut(frame.y, len(labels), labels) if labels else frame.y).to_csv(
            tmp_path / "rows.csv", index=False
        )
        scores = [
            job(str(n), trainer, f"--candidate={each}", "--keep-answers=true", *words)[metric]
            for n, each in enumerate(candidates)
        ]
        given = [f"--answers=../{n}/outputs/answers" for n in np.argsort(scores)]
        found, model = (
            job("last", trainer, f"--metric={metric}", *given, "--answers=../lost", *words),
            tmp_path / "last/outputs/model",
        )
        return (mlflow.pyfunc.load_model(str(model)) if model.exists() else None), found, scores, frame

    return run


MIXED = [
    "model=linear",
    "model=extra_trees,n_estimators=15",
    "model=gradient_boosting,early_stopping_rounds=5",
]


@pytest.mark.parametrize(
    ("trainer", "candidates", "labels"),
    [
        ("sklearn", MIXED, None),
        ("sklearn", MIXED, [0.5, 1.5, 2.5]),
        (
            "xgboost",
            ["subsample=0.3,learning_rate=0.3", "subsample=0.3,learning_rate=0.3,random_state=1"],
            ["no", "yes"],
        ),
    ],
)
def test_the_ensemble_is_the_weighted_mean_of_its_refitted_trials(
    sweep, tmp_path, trainer, candidates, labels
):
    metric = "log_loss" if labels else "rmse"

    model, logged, scores, frame = sweep(
        candidates,
        "--task=classification" if labels else "--task=regression",
        trainer=trainer,
        metric=metric,
        labels=labels,
    )

    assert logged[metric] < min(scores)
    assert 0 < logged["row_milliseconds"] < limits.MOST_MILLISECONDS
    own = [mlflow.pyfunc.load_model(str(tmp_path / f"{n}/outputs/model")) for n in np.argsort(scores)]
    ours, *theirs = (
        getattr(each.get_raw_model(), "predict_proba" if labels else "predict")(frame)
        for each in (model, *own)
    )
    np.testing.assert_allclose(
        ours, sum(logged.get(f"weight_{n}", 0) * each for n, each in enumerate(theirs)), atol=1e-6
    )


def test_there_is_no_ensemble_if_the_best_trial_is_as_good(sweep):
    assert sweep(["model=linear", "model=linear,alpha=1e6"])[0] is None


@pytest.mark.parametrize("limit", ["MOST_MILLISECONDS", "MOST_MEGABYTES"])
def test_an_ensemble_that_cannot_keep_to_a_limit_is_not_made(sweep, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 0.01)

    assert sweep(MIXED)[0] is None


@pytest.mark.parametrize("trainer", ["sklearn", "xgboost"])
def test_a_half_life_follows_a_change_that_all_history_would_dilute(train, trainer):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"t": range(1000), "a": random.normal(size=1000).round(3)})
    frame["y"] = np.where(frame.t < 600, -1, 1) * frame.a
    words = ["--time=t", "--key=t", "--model=linear"]

    plain, recent = (
        train(trainer, frame.sample(frac=1, random_state=0), "y", *words, *more)
        for more in ([], ["--half-life=0.03"])
    )

    errors = [np.abs(each.predict(frame[-200:]) - frame.y[-200:]).mean() for each in (plain, recent)]
    assert errors[1] < errors[0] / 4


def test_with_no_trend_a_model_sees_only_the_weekday_and_the_hour(train):
    times = pd.date_range("2024-01-01", periods=600, freq="7h")
    frame = pd.DataFrame({"at": times, "y": times.hour + np.arange(600) / 10})
    rows = pd.DataFrame({"at": ["2024-01-08 07:00", "2024-06-10 07:00", "2024-06-10 21:00"]})

    first, later, evening = train(
        "sklearn", frame, "y", "--time=at", "--model=linear", "--trend=false"
    ).predict(rows)

    assert first == later < evening
