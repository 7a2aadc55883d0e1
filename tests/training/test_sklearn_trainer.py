import io
import subprocess
import sys
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from retrainer.training import train_sklearn
from retrainer.training.errors import InputError
from tests.project import customers

MODELS = ["linear", "random_forest", "extra_trees", "gradient_boosting"]


@pytest.fixture
def train(tmp_path, monkeypatch):
    def call(frame, target, *words):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        paths = [f"--data={tmp_path / 'rows.csv'}", f"--output={tmp_path / 'model'}"]
        monkeypatch.setattr(sys, "argv", ["train", *paths, "--target", target, *words])
        train_sklearn.main()
        return mlflow.pyfunc.load_model(str(tmp_path / "model"))

    return call


def messy():
    frame = customers().assign(
        id=[f"c{n}" for n in range(300)],
        same=1,
        empty=None,
        code=["007", "08", "x"] * 100,
        flag=[True, False] * 150,
    )
    frame = frame.astype({"visits": object, "flag": object}).rename(columns={"plan": 'plan, "[<é>]"'})
    frame.iloc[:9, [1, 2, 8]] = None
    return frame


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("target", ["churn", "usage"])
def test_every_family_learns_from_raw_rows_and_scores_a_row_alone_as_in_a_batch(train, family, target):
    frame = messy()
    model = train(frame, target, "--model", family, "--n_estimators", "20")
    lines = frame.drop(columns=target).to_csv(index=False).splitlines(keepends=True)
    batch = model.predict(pd.read_csv(io.StringIO("".join(lines))).iloc[:, ::-1])
    alone = [model.predict(pd.read_csv(io.StringIO(lines[0] + line)))[0] for line in lines[1:15]]
    if target == "churn":
        assert (batch == frame[target]).mean() > 0.85
        assert alone == list(batch[:14])
    else:
        assert np.corrcoef(batch, frame[target])[0, 1] > 0.7
        assert alone == pytest.approx(batch[:14])
    assert not {"id", "same", "empty"} & set(model.metadata.metadata["columns"])
    assert len(model.predict(frame.assign(code="unseen", visits=np.inf))) == 300


@pytest.mark.parametrize("family", MODELS)
def test_case_21_whole_numbers_floats_and_blanks_all_score(train, family):
    frame = pd.DataFrame({"a": range(60), "b": [1, 2, 3] * 20, "y": [0] * 30 + [1] * 30})
    model = train(frame, "y", f"--model={family}")
    for values in ([1, 2], [1.0, 2.0], [1, None], [1, np.nan], ["1", " "]):
        assert model.predict(pd.DataFrame([values], columns=["a", "b"])).tolist() == [0]
        assert model.predict(pd.DataFrame({"a": [1, 1], "b": values})).tolist() == [0, 0]
        assert model.predict([values]).tolist() == [0]
    with pytest.raises(ValueError, match=r"lack: \['b'\]"):
        model.predict(frame[["a"]])


@pytest.mark.parametrize(
    "labels", [(0, 1), (True, False), ("None", "Some"), ("01", "02"), (0.5, 1.5), (3, 10)]
)
def test_the_model_returns_the_original_labels(train, labels):
    frame = pd.DataFrame({"a": range(40), "y": [labels[0]] * 20 + [labels[1]] * 20})
    predicted = train(frame, "y", "--model=linear").predict(frame.iloc[[0, -1]]).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            ["--model=random_forest", "--max-depth=None", "--max_features=1.0"],
            {"max_depth": None, "max_features": 1.0},
        ),
        (["--model=linear", "--C", "1e-3", "--fit_intercept", "false"], {"C": 0.001, "fit_intercept": False}),
        (["--n_estimators=7"], {"max_iter": 7}),
        (["--n_estimators=7", "--subsample=0.5"], {"n_estimators": 7, "subsample": 0.5}),
    ],
)
def test_inputs_reach_scikit_learn_under_its_own_names(train, words, expected):
    parameters = train(customers(), "churn", *words).get_raw_model()[-1].get_params()
    assert {name: parameters[name] for name in expected} == expected


def test_declared_markers_are_blanks_inside_the_model(train):
    frame = customers()
    model = train(frame, "churn", "--model=linear", '--na-values=["-200"]').get_raw_model()
    marked, blank = (model.predict_proba(frame.assign(usage=value)) for value in (-200, np.nan))
    assert (marked == blank).all()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--max_dept=3", "Did you mean 'max_depth'"),
        ("--model=forest", "random_forest"),
        ("--max_depth=-1", "max_depth"),
    ],
)
def test_a_wrong_input_is_named(train, word, message):
    with pytest.raises(InputError, match=message):
        train(customers(), "churn", word)


def test_it_runs_as_a_plain_script(project):
    script = Path(__file__).parents[2] / "training/train_sklearn.py"
    subprocess.run(
        [sys.executable, script, "--data", "data.csv", "--target", "churn"], cwd=project.folder, check=True
    )
    assert (project.folder / "outputs/model/MLmodel").exists()
    assert not (project.folder / "mlflow.db").exists()


def test_the_saved_model_reads_dates_and_numbers_as_people_write_them(train):
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "pay": [f"{n},5" for n in range(200)]})
    model = train(frame.assign(y=100 * (days.weekday > 4) + days.month), "y", "--task=regression")
    rows = pd.DataFrame(
        {"day": ["06/01/2024", "2024-01-06", days[5], "6 Jan 2024"], "pay": ["5,5", 5.5, "5.5", "€5,50"]}
    )
    assert len(set(answers := model.predict(rows))) == 1
    assert answers[0] == pytest.approx(101, abs=5)
