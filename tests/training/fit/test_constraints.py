"""A monotone constraint holds on every row."""

import numpy as np
import pandas as pd
import pytest

from retrainer.programs.metrics.objective import Objective
from retrainer.programs.training.catalog.candidates import pack_inputs
from tests.project import customers
from tests.trainers import together

pytestmark = together
RECIPES = [("sklearn",), ("xgboost", "--n_estimators=60")]


def steps(model, rows, column, positive=None):
    """How each row's answer moves as the column goes through its values, and past them."""
    known = pd.to_numeric(rows[column], errors="coerce")
    values = [known.min() - known.std(), *known.quantile(np.linspace(0, 1, 7)), known.max() + known.std()]
    raw, asked = model.get_raw_model(), pd.concat([rows.assign(**{column: each}) for each in values])
    answers = (
        raw.predict_proba(asked)[:, list(raw.classes_).index(positive)] if positive else raw.predict(asked)
    )
    return np.diff(answers.reshape(len(values), -1), axis=0)


@pytest.mark.parametrize(
    "recipe", [*RECIPES, ("sklearn", "--model=blend"), ("sklearn", "--model=random_forest")]
)
@pytest.mark.parametrize("kind", ["late", "early", "amount", "median"])
def test_a_constraint_holds_where_the_data_bends_the_other_way(train, recipe, kind):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"plan": random.choice(list("abc"), 400), "since": "2024-01-01", "free": random.normal(size=400)}
    )
    rows = rows.assign(
        since=random.choice(pd.date_range("2024-01-01", periods=9), 400),
        **{"a, b=c": random.normal(size=400)},
    )
    level = (
        rows["a, b=c"] + 1.5 * np.sin(3 * rows["a, b=c"]) + np.cos(2 * rows.free) + random.normal(0, 0.3, 400)
    )
    positive = kind if kind in ("late", "early") else None
    # One of the two sorts first, and so is not the class that the libraries speak of.
    y = np.where(level > 0, positive, "fine") if positive else np.exp(level / 2)
    flags = [
        f"--monotone_constraints={pack_inputs({'A, b=c': 1})}",
        f"--owner-objective={Objective(positive, median=kind == 'median').packed()}",
    ]
    model = train(recipe[0], rows.assign(y=y), "y", *recipe[1:], *flags)

    moves, others = (steps(model, rows, name, positive) for name in ("a, b=c", "free"))

    assert moves.min() >= -1e-9
    assert moves.sum(axis=0).mean() > 0.3
    assert others.min() < -0.01 < 0.01 < others.max()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name", ["Telco-Customer-Churn.csv", "history/bike_hour.csv"])
def test_constraints_hold_on_every_row_of_real_data(train, shared_data, recipe, name):
    rows, is_telco = pd.read_csv(shared_data / name), name.startswith("Telco")
    rows = rows if is_telco else rows.drop(columns=["instant", "casual", "registered"])
    signs = {"tenure": -1, "MonthlyCharges": 1} if is_telco else {"temp": 1, "hum": -1}
    target, positive = ("Churn", "Yes") if is_telco else ("cnt", None)
    model = train(recipe[0], rows[::3], target, *recipe[1:], f"--monotone_constraints={pack_inputs(signs)}")

    for column, sign in signs.items():
        moves = sign * steps(model, rows, column, positive)
        assert (moves.min() >= -1e-9, moves.max() > 0) == (True, True)


@pytest.mark.parametrize(
    ("train_section", "target", "said"),
    [
        ({"inputs": {"monotone_constraints": {"usagee": 1}}}, "churn", "Did you mean 'usage'"),
        ({"inputs": {"monotone_constraints": {"plan": 1}}}, "churn", "does not hold numbers"),
        ({"inputs": {"monotone_constraints": {"usage": 1}}}, "plan", "there are 3"),
        ({"inputs": {"monotone_constraints": {"usage": "up"}}}, "churn", "1 or -1"),
        ({"inputs": {"monotone_constraints": 1}}, "churn", "1 or -1"),
        ({"inputs": {"monotone_constraints": {"usage": 1}, "model": "linear"}}, "churn", "cannot obey"),
        ({"inputs": {"monotone_constraints": {"usage": 1}}, "trainer": "pytorch"}, "churn", "cannot obey"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused_before_any_job(project, cli, train_section, target, said):
    project.write_spec(data={"path": "data.csv", "target": target}, train=train_section)

    code, _, errors = cli("plan", "--spec", project.spec_file)

    assert (code, said in " ".join(errors.split())) == (2, True), errors


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_an_automatic_sweep_tries_only_models_that_obey(project):
    import mlflow.pyfunc

    sweep = {"search_space": "auto", "limits": {"max_total_trials": 4}}
    project.write_spec(train={"inputs": {"monotone_constraints": {"visits": -1}}}, sweep=sweep)

    result = project.run()

    assert [each.status for each in result.trials] == ["completed"] * 4
    assert steps(mlflow.pyfunc.load_model(str(result.model.path)), customers(), "visits", "yes").max() <= 1e-9
