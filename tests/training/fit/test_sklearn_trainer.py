import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from retrainer.programs.common.errors import InputError
from tests.project import customers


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
    parameters = train("sklearn", customers(), "churn", *words).get_raw_model()[-1].get_params()
    assert {name: parameters[name] for name in expected} == expected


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
        train("sklearn", customers(), "churn", word)


@pytest.mark.integration
def test_it_runs_as_a_plain_script(project):
    script = Path(__file__).parents[3] / "training/train_sklearn.py"
    subprocess.run(
        [sys.executable, script, "--data", "data.csv", "--target", "churn"], cwd=project.folder, check=True
    )
    assert (project.folder / "outputs/model/MLmodel").exists()
    assert not (project.folder / "mlflow.db").exists()


def test_the_saved_model_reads_dates_and_numbers_as_people_write_them(train):
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "pay": [f"{n},5" for n in range(200)]})
    frame["y"] = 100 * (days.weekday > 4) + days.month
    model = train("sklearn", frame, "y", "--task=regression", "--model=gradient_boosting")
    rows = pd.DataFrame(
        {"day": ["06/01/2024", "2024-01-06", days[5], "6 Jan 2024"], "pay": ["5,5", 5.5, "5.5", "€5,50"]}
    )
    assert len(set(answers := model.predict(rows))) == 1
    assert answers[0] == pytest.approx(101, abs=5)
