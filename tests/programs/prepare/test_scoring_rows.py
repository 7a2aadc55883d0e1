import json

import pandas as pd
import pytest

from retrainer.programs.common.clean_csv import read_as_text
from retrainer.programs.portable.raw_rows import RawRows
from retrainer.programs.prepare.scoring_rows import clean_rows
from tests.records import dataset

HEADER = "count;lat;price;day;other;grade"


@pytest.fixture
def trained(project):
    rows = [f"{n + 1}.100;0.25{n:02};{n},5;2/3/20{n:02};1/14/2020;Good;{n % 2}" for n in range(60)]
    project.data_file.write_text("\n".join([f"{HEADER};churn", *rows]))
    data = dataset(project, "data.decimal=,", "data.date_order=day_first")
    return data.preparation.reading, json.loads(project.workspace.resources.schema(data))


def scored(project, trained, text):
    (project.folder / "new.csv").write_text(text)
    clean_rows(project.folder / "new.csv", project.folder / "out.csv", trained[0], "churn", trained[1])
    return read_as_text(project.folder / "out.csv").to_numpy().tolist()


def test_each_column_is_read_as_it_was_in_training(project, trained):
    found = scored(project, trained, f"{HEADER}\n1.100;48.125;3,500;2/3/2020;2/3/2020;Good\n")
    assert found == [["1100", "48.125", "3.500", "2020-03-02", "2020-02-03", "Good"]]
    step = RawRows({"count": "number", "lat": "number"}, trained[1])
    assert step.transform(pd.DataFrame({"count": ["1.100"], "lat": ["48.125"]})).to_numpy().tolist() == [
        [1100, 48.125]
    ]


@pytest.mark.parametrize("first", ["-;-;-;;;", ";;;;;M", "NA;NA;NA;NA;NA;Good"])
def test_no_row_to_score_is_lost(project, trained, first):
    row = "1;0.5;1,5;2020-01-31;2020-01-31;Poor"
    assert len(scored(project, trained, "\n".join([HEADER, first, row, ";;;;;", row, row]))) == 5
