"""The owner's idea of a good model, from the sweep to monitoring, on each workspace."""

import json

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from retrainer.core.errors import JobError
from retrainer.flows import monitor
from tests.endpoints import Client
from tests.project import azure_in_soak

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

PROFIT = """
import numpy as np

def profit(y_true, y_pred, y_proba, sample_weight):
    assert y_proba[y_true == "fraud"].mean() >= y_proba[y_true == "ok"].mean() - 1e-9
    each = np.where(y_pred == "fraud", np.where(y_true == "fraud", 5, -1), 0)
    return {} * np.average(each, weights=sample_weight)
"""


def payments(count, seed):
    """About 6% are fraud."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 2)).round(3), columns=["a", "b"])
    fraud = rows.a + random.normal(0, 0.8, count) > 2
    return rows.assign(amount=random.integers(1, 9, count), churn=np.where(fraud, "fraud", "ok"))


def write(project, promote, **sections):
    project.write_data(payments(2000, 0))
    (held := payments(5000, 1)).to_csv(project.folder / "held.csv", index=False)
    project.write_spec(
        data={"path": "data.csv", "target": "churn", "weight": "amount"},
        split={"path": "held.csv"},
        train={"inputs": {"model": "linear"}},
        promote=promote,
        **sections,
    )
    return held


def predict(project, cli, rows, *flags):
    rows.drop(columns=["churn", "amount"]).to_csv(file := project.folder / "new.csv", index=False)
    code, output, errors = cli("predict", file, "--json", "--spec", project.spec_file, *flags)
    assert code == 0, errors
    return pd.DataFrame(json.loads(output))


def served(project, cli):
    rows = payments(900, 2).assign(ticket=[f"{n:05}" for n in range(900)])
    rows.to_csv(project.folder / "labels.csv", index=False)
    return rows, predict(project, cli, rows).prediction


def test_f1_is_that_of_the_rare_class_and_the_verdict_names_it(project, cli):
    held = write(project, {"metric": "f1", "threshold": 0.5})
    result = project.run()
    theirs = f1_score(
        held.churn, predict(project, cli, held).prediction, pos_label="fraud", sample_weight=held.amount
    )
    assert (result.challenger, result.threshold, theirs < 0.7) == (pytest.approx(theirs), None, True)
    assert "The positive class is 'fraud'." in result.details


@pytest.mark.slow
def test_a_refit_keeps_the_threshold_that_was_judged(project):
    project.write_data(payments(3000, 0).assign(day=np.arange(3000) // 30))
    project.write_spec(split={"time": "day"}, train={"inputs": {"model": "linear"}}, promote={"metric": "f1"})
    result = project.run()
    judged = project.workspace.jobs.get(result.source).metrics["threshold"]
    assert (project.versions()[0].lineage.refit_of, result.threshold) == (result.source, judged)


@pytest.mark.slow
@azure_in_soak
def test_with_costs_everything_decides_by_one_threshold(anywhere, cli):
    def cost(rows, answers):
        each = np.where(rows.churn == answers, 0, np.where(rows.churn == "fraud", 80, 15))
        return np.average(each, weights=rows.amount)

    costs, space = (
        {"false_negative": 80, "false_positive": 15},
        {"C": {"type": "choice", "values": [0.01, 3]}},
    )
    held = write(
        anywhere,
        {"costs": costs, "threshold": 0.7, "when": "always"},
        monitor={"key": "ticket", "labels": "labels.csv", "period": "month"},
    )
    plain = anywhere.run()
    anywhere.change_spec(promote={"costs": costs}, sweep={"search_space": space}, deploy={"online": True})
    result = anywhere.run()
    answers = predict(anywhere, cli, held)
    assert (result.outcome, result.metric, result.champion) == ("promoted", "cost", plain.challenger)
    assert (result.challenger, result.threshold < 0.3) == (
        pytest.approx(cost(held, answers.prediction)),
        True,
    )
    assert (result.comparisons[0].low > 0, all(0 < each.score < 10 for each in result.trials)) == (True, True)

    decided = list(np.where(answers.probability_fraud >= result.threshold, "fraud", "ok"))
    body = {"dataframe_records": held[["a", "b"]].to_dict("records"), "params": {"log": False}}
    assert list(answers.prediction) == decided == Client(anywhere, cli).post(body).json()["predictions"]
    assert list(mlflow.pyfunc.load_model(str(result.model.path)).predict(held)) == decided
    page = result.report.read_text()
    assert all(text in page for text in ("Scores at each threshold", "Calibration", "from wrong to right"))

    rows, answers = served(anywhere, cli)
    assert monitor(anywhere.spec_file).score == pytest.approx(cost(rows, answers))


@pytest.mark.slow
@azure_in_soak
def test_a_function_of_ones_own_is_run_by_jobs_and_an_edit_judges_again_without_training(anywhere, cli):
    def profit(rows, answers):
        each = np.where(answers == "fraud", np.where(rows.churn == "fraud", 5, -1), 0)
        return np.average(each, weights=rows.amount)

    promote = {"metric": "metrics.py:profit", "goal": "maximize", "threshold": 0.7}
    held = write(anywhere, promote, monitor={"key": "ticket", "labels": "labels.csv", "period": "month"})
    file = anywhere.folder / "metrics.py"
    for factor, said in (("float('nan')", "returned nan"), ("{}['x']", "raised KeyError")):
        file.write_text(PROFIT.format(factor))
        with pytest.raises(JobError, match=f"The metric metrics.profit {said}"):
            anywhere.run()
    assert anywhere.versions() == []
    file.write_text(PROFIT.format(1))
    first = anywhere.run()
    assert (first.outcome, first.metric) == ("promoted", "metrics.profit")
    assert first.challenger == pytest.approx(profit(held, predict(anywhere, cli, held).prediction))
    file.write_text(PROFIT.format(2))
    again = anywhere.run()
    assert (again.outcome, again.challenger) == ("unchanged", pytest.approx(2 * first.challenger))
    assert len(anywhere.jobs("train")) == 1

    file.write_text(PROFIT.format(1))
    sweep = {
        "search_space": {"C": {"type": "choice", "values": [0.001, 3]}},
        "objective": {"primary_metric": promote["metric"]},
    }
    anywhere.change_spec(promote=promote | {"threshold": 0.17, "slices": "amount"}, sweep=sweep)
    better = anywhere.run()
    overall, *slices = better.comparisons
    assert (better.outcome, 0 < overall.low < overall.gain < overall.high) == ("promoted", True)
    assert (len(slices), all(0 <= each.score < 0.4 for each in better.trials)) == (8, True)
    rows, answers = served(anywhere, cli)
    found = monitor(anywhere.spec_file)
    assert (found.status, found.score, found.expected) == (
        "ok",
        pytest.approx(profit(rows, answers)),
        better.challenger,
    )
    assert "metrics.profit" in found.report.read_text()
