import gzip
import io
import json

import pandas as pd
import pytest

from retrainer.core.code.snapshot import code_for
from retrainer.core.errors import UsageError
from tests.project import customers
from tests.records import dataset


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def test_inspect_needs_no_spec_and_keeps_notes_off_standard_output(project, cli):
    project.spec_file.unlink()
    project.data_file.write_text("Report\nn;on;day;name\n1,5;TRUE;31.01.2024;x\n4;false;;NA\n")
    code, output, errors = cli("inspect", "data.csv", "--json")
    assert (code, json.loads(output)) == (
        0,
        {
            "rows": 2,
            "columns": [
                {"name": "n", "type": "number", "missing": 0, "min": 1.5, "max": 4, "mean": 2.75},
                {"name": "on", "type": "boolean", "missing": 0},
                {"name": "day", "type": "date", "missing": 1},
                {"name": "name", "type": "text", "missing": 1},
            ],
        },
    )
    assert errors.count("Note: ") == 4
    assert "1.5 to 4, mean 2.75" in cli("inspect", "data.csv")[1]
    assert cli("inspect", "data.csv", "--set", "data.decimal=x")[0] == 2
    assert [path.name for path in project.folder.iterdir()] == ["data.csv"]


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_a_letter_that_the_locale_lacks_is_escaped_in_a_display_and_never_in_predictions(
    project, cli, monkeypatch
):
    def printed(encoding, *words):
        with monkeypatch.context() as patch:
            patch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
            code, _, errors = cli(*words)
        return code, stream.detach().getvalue().decode(encoding), errors

    project.write_data(customers().replace({"yes": "sí"}))
    code, output, _ = printed("ascii", "inspect")
    assert (code, r"'s\xed'" in output) == (0, True)
    project.run()
    assert "\nsí," in printed("cp1252", "predict", "data.csv")[1]
    code, output, errors = printed("ascii", "predict", "data.csv")
    assert (code, output, "-o" in errors) == (2, "", True)


def test_what_is_ambiguous_stops_init_until_it_is_set_and_then_stays_set(project, cli):
    project.spec_file.unlink()
    customers().assign(day=["1/2/2024", "3/4/2024"] * 150).to_csv("data.csv", header=False, index=False)
    words = ["init", "data.csv", "--target", "churn"]
    for key, value in {
        "data.columns": "[usage, visits, plan, churn, day]",
        "data.date_order": "day_first",
    }.items():
        code, _, errors = cli(*words)
        assert (code, key in errors, key in cli("inspect", "data.csv")[2]) == (2, True, True)
        words += ["--set", f"{key}={value}"]
    assert cli(*words)[0] == 0
    assert "2024-02-01 to 2024-04-03" in cli("inspect")[1]
    assert dataset(project).rows == 300
    code, _, errors = cli("plan", "--set", "data.date_order=null")
    assert (code, "data.date_order" in errors) == (2, True)
    assert cli("plan", "--set", "data.date_order=null", "--set", "data.drop=[day]")[0] == 0


def test_a_glob_is_versioned_by_its_files_and_kept_out_of_the_code(project):
    project.write_script()
    for n in range(2):
        customers(100, n).to_csv(project.folder / f"src/part{n}.csv.gz", index=False)
    first = dataset(project, "data.path=src/*.gz")
    assert (first.rows, list(code_for(project.spec("data.path=src/*.gz")).files)) == (200, ["train.py"])
    customers(100, 2).to_csv(project.folder / "src/part2.csv.gz", index=False)
    assert dataset(project, "data.path=src/*.gz").rows == 300
    assert dataset(project, "data.path=src/part[01]*").id == first.id


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_a_messy_export_trains_predicts_in_any_form_and_survives_a_truncated_one(project, cli):
    frame = customers().assign(day=pd.date_range("2024-01-01", periods=300), region=["NA", "EU", None] * 100)
    frame["churn"] = (
        frame["churn"].where(frame["day"].dt.weekday < 5, "weekend").mask(frame["region"] == "NA", "NA")
    )
    german = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "index": False}
    export = "Kunden für 2024\n\n" + frame.to_csv(**german)
    project.data_file.write_bytes(gzip.compress(export.encode("cp1252")))
    project.write_spec(
        data={"path": "data.csv", "target": "churn", "types": {"region": "text", "churn": "text"}}
    )
    result = project.run()
    assert "Windows-1252" in result.report.read_text()

    frame.drop(columns="churn").assign(extra="1,234").iloc[:, ::-1].rename(columns=str.upper).to_excel(
        "a.xlsx"
    )
    answers = [row["prediction"] for row in json.loads(cli("predict", "a.xlsx", "--json")[1])]
    assert (frame["churn"] == answers).mean() > 0.9
    # 06/01/2024 is a Saturday only with the day first, as in training.
    frame[5:6].to_csv("b.csv", **german)
    assert cli("predict", "b.csv")[1].splitlines()[1].startswith("weekend,")

    project.data_file.write_text("".join(export.splitlines(keepends=True)[:-20]))
    with pytest.raises(UsageError, match="truncated"):
        project.run("promote.when=always")
    assert (len(project.versions()), len(project.jobs("train"))) == (1, 1)
