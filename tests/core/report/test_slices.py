"""The report's table for each column in promote.slices."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from retrainer.core.gate.holdout import Holdout, Predictions
from retrainer.core.report.slices import slice_tables
from retrainer.programs.metrics.table import METRICS
from tests.project import customers
from tests.records import dataset


def test_each_group_has_its_rates_and_a_small_one_makes_no_gap(project):
    random = np.random.default_rng(0)
    plan = np.array(["basic"] * 600 + ["pro"] * 390 + [""] * 10)
    truth = random.integers(0, 2, 1000)
    rated = np.where(
        plan == "", 1 - truth, np.where(plan == "basic", 0.6, 0.2) * truth + 0.6 * random.random(1000)
    )
    answers = Predictions((rated > 0.5).astype(int), np.column_stack([1 - rated, rated]))
    holdout = Holdout(truth, np.arange(1000), ["no", "yes"], slices={"plan": plan}, positive=1)

    (table,) = slice_tables(dataset(project), holdout, answers, METRICS["roc_auc"])

    assert [(each.label, each.rows) for each in table.groups] == [("blank", 10), ("basic", 600), ("pro", 390)]
    (right_no, alarms), (missed, found) = confusion_matrix(truth[:600], answers.predicted[:600])
    assert table.groups[1].measures == pytest.approx(
        {
            "roc_auc": roc_auc_score(truth[:600], rated[:600]),
            "error rate": (alarms + missed) / 600,
            "really positive": (missed + found) / 600,
            "called positive": (alarms + found) / 600,
            "false positive rate": alarms / (alarms + right_no),
            "false negative rate": missed / (missed + found),
        }
    )
    gap = table.gaps["false negative rate"]
    assert (gap.highest, gap.lowest, gap.size) == ("pro", "basic", pytest.approx(0.5, abs=0.1))


def test_numbers_are_cut_into_bands_and_a_quantity_shows_its_bias(project):
    visits = np.array([*map(str, range(1, 101)), ""] * 5)
    truth = np.full(len(visits), 10.0)
    answers = Predictions(truth + 3 * np.isin(visits, [*map(str, range(81, 101))]))
    holdout = Holdout(truth, np.arange(len(truth)), slices={"visits": visits})

    (table,) = slice_tables(dataset(project), holdout, answers, METRICS["mae"])

    assert [each.label for each in table.groups] == [
        "blank",
        "1 to 20",
        "21 to 40",
        "41 to 60",
        "61 to 80",
        "81 to 100",
    ]
    assert table.groups[-1].measures == {"mae": 3, "mean value": 10, "mean prediction": 13, "mean error": 3}
    assert (table.gaps["mae"].size, table.gaps["mae"].highest) == (3, "81 to 100")


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_the_report_shows_them_as_text(project):
    project.write_data(customers(600).replace({"plan": {"pro": "<b>pro</b>"}}))
    project.write_spec(train={"inputs": {"model": "linear"}}, promote={"slices": ["plan", "visits"]})

    page = project.run().report.read_text()

    assert ("The challenger by visits" in page, page.count("Largest gap")) == (True, 2)
    assert "<td>&lt;b&gt;pro&lt;/b&gt;</td>" in page


def test_days_are_cut_into_bands(project):
    days = pd.date_range("2024-01-01 09:30", periods=100).astype(str).to_numpy()
    project.write_data(customers(300).assign(joined=[*days] * 3))
    holdout = Holdout(truth := np.ones(100), np.arange(100), slices={"joined": days})

    (table,) = slice_tables(dataset(project), holdout, Predictions(truth), METRICS["mae"])

    assert [each.rows for each in table.groups] == [20] * 5
    assert table.groups[1].label == "2024-01-21 to 2024-02-09"
