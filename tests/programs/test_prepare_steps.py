"""The trial of a pipeline's prepare steps, which must score rows as they trained on them."""

import pytest

from retrainer.programs.common.errors import InputError
from retrainer.programs.prepare_steps_job import check
from retrainer.programs.scoring.prepare_steps import PrepareSteps, StepError
from tests.project import customers

SCRIPT = """
import csv, os, statistics
rows = list(csv.DictReader(open(os.environ["RAW"])))
usage = [float(row.get("usage", 0)) for row in rows]
{}
with open(os.environ["OUT"] + "/rows.csv", "w") as file:
    writer = csv.DictWriter(file, list(rows[0]) if rows else ["usage"])
    writer.writeheader()
    writer.writerows(rows)
"""
STEP = {
    "name": "clean",
    "script": "python main.py",
    "variables": {},
    "data": {"RAW": False},
    "links": {},
    "outputs": {"rows": ["OUT", "uri_folder"]},
}


def tried(folder, line, target="churn"):
    (folder / "clean").mkdir()
    (folder / "clean/main.py").write_text(SCRIPT.format(line))
    steps = PrepareSteps({"format": 1, "steps": [STEP], "result": ["clean", "rows"]}, folder)
    return check(steps, customers(60).astype(str), [target])


def test_a_step_may_add_columns_and_pass_the_target_on_in_its_own_coding(tmp_path):
    line = """for row in rows:
        row["double"] = 2 * float(row["usage"])
        if "churn" in row: row["label"] = int(row.pop("churn") == "yes")"""

    assert tried(tmp_path, line) == ["plan"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("rows = [row for row in rows if float(row['usage']) < 1.5]", "must keep them all"),
        ("for row in rows: row['churn']", "KeyError: 'churn'. That is so only without 'churn'"),
        (
            "for row in rows: row['x'] = float(row['usage']) - statistics.mean(usage)",
            "'x' depend on the other",
        ),
        ("rows.sort(key=lambda row: row['usage'])", "depend on the other rows"),
        ("for row in rows: row['x'] = row.get('churn') == 'yes'", "'x' depend on 'churn'"),
        (
            "for row in rows: row.update({r['plan']: r['plan'] == row['plan'] for r in rows})",
            "the other rows",
        ),
        ("open(os.environ['OUT'] + '/more.csv', 'w')", "holds 2 CSV or Parquet files"),
    ],
    ids=["drops", "needs the target", "fits", "sorts", "leaks", "makes dummies", "two files"],
)
def test_a_step_that_would_score_otherwise_than_it_trained_is_refused(tmp_path, line, said):
    with pytest.raises(InputError, match=said):
        tried(tmp_path, line)


def test_a_feature_that_is_made_from_a_quantity_is_refused(tmp_path):
    line = """for row in rows:
        if "usage" in row: row["x"] = float(row["usage"]) / (1 + int(row["visits"]))"""

    with pytest.raises(InputError, match="'x' depend on 'usage'"):
        tried(tmp_path, line, "usage")


def test_the_steps_of_a_later_release_are_refused(tmp_path):
    with pytest.raises(StepError, match="later release"):
        PrepareSteps({"format": 2}, tmp_path)
