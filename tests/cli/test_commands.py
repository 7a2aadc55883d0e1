import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from rich.console import Console

from retrainer.cli.display import Board
from retrainer.core.base.events import Output, StepChanged
from retrainer.core.records import Trial
from retrainer.core.records.jobs import JobChanged
from retrainer.core.spec import load_spec
from tests.project import customers
from tests.records import job

pytestmark = pytest.mark.usefixtures("warm_jobs")


def test_init_writes_a_spec_that_plans_and_never_replaces_one_unasked(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = 'left: "yes" #1'
    frame = customers().rename(columns={"churn": target}).assign(customerID=[f"c{n}" for n in range(300)])
    frame.to_csv("My Export (1).csv", sep=";", index=False)
    assert cli("init", "My Export (1).csv", "--target", target.upper())[0] == 0
    spec = load_spec()
    assert (spec.name, spec.data.target, spec.split.key) == ("my-export-1", target, "customerID")

    # The commented sweep works as it stands.
    text = re.sub(r"^# (?=sweep:| )", "", Path("retrainer.yaml").read_text(), flags=re.MULTILINE)
    Path("retrainer.yaml").write_text(text)
    plan = json.loads(cli("plan", "--json", "--set", "train.limits.timeout=360")[1])
    assert (plan["max_new_jobs"], plan["max_new_trials"], plan["max_node_hours"]) == (3, 20, 2.2)
    assert "at most 3 jobs, with 20 trials" in cli("plan")[1]
    assert not Path(".retrainer").exists()
    assert cli("init", "My Export (1).csv", "--target", target)[0] == 2
    assert Path("retrainer.yaml").read_text() == text


@pytest.mark.usefixtures("prefect_server")
def test_run_list_and_predict(project, cli, monkeypatch):
    monkeypatch.chdir(project.folder)
    frame = customers().replace({"churn": {"yes": "=1+1"}})
    project.write_data(frame)
    code, output, errors = cli("run", "--json")
    result = json.loads(output)
    assert (code, result["outcome"], "\x1b" in errors) == (0, "promoted", False)
    assert "submit training: done" in errors
    assert set(result) >= {"reason", "model", "data", "metric", "challenger", "champion", "jobs", "trials"}
    assert Path(result["report"]).is_file()
    assert Path(result["model"]["path"], "MLmodel").is_absolute()
    assert "unchanged: churn version 1 is still the champion" in cli("run")[1]
    (version,) = json.loads(cli("model", "list", "--json")[1])
    assert (version["version"], version["score"]) == (1, result["challenger"])
    assert "1 (champion)" in cli("model", "list")[1]

    rows = frame.drop(columns="churn").iloc[:20, ::-1].assign(extra="x").astype(object)
    rows.iloc[3], rows.iloc[4, 1] = None, "lots"
    rows.to_csv("new.csv", index=False, sep=";")
    code, _, errors = cli("predict", "new.csv", "-o", "out.csv")
    predictions = pd.read_csv("out.csv")
    assert (code, list(predictions), len(predictions)) == (
        0,
        ["prediction", "probability_=1+1", "probability_no"],
        20,
    )
    assert set(predictions["prediction"]) == {"'=1+1", "no"}
    assert (predictions["prediction"].str.lstrip("'") == frame["churn"][:20]).mean() > 0.8
    assert "'lots'" in errors

    rows.drop(columns="plan").to_csv("new.csv", index=False)
    code, _, errors = cli("predict", "new.csv", "-o", "out.csv")
    assert (code, "lacks: 'plan'" in errors) == (2, True)
    assert pd.read_csv("out.csv").equals(predictions)
    assert cli("predict", "new.csv", "-o", "data.csv")[0] == 2


def test_the_live_display_shows_steps_and_trials_and_keeps_text_as_text():
    console = Console(file=io.StringIO(), width=100)
    board = Board(console)
    board.update(StepChanged("connect", "done", "[bold]here\x1b[2J"))
    board.update(StepChanged("run sweep", "running"))
    board.update(Output("[/broken markup"))
    console.print(board)
    trials = [Trial(name="t", inputs={"kind": "[red]"}, status="completed", score=s) for s in (0.5, 0.25)]
    parts = {"sweep": {"goal": "minimize", "metric": "loss", "max_total_trials": 5}}
    board.update(JobChanged(job("running", trials=trials, parts=parts)))
    console.print(board)
    shown = console.file.getvalue()
    for text in (
        "[bold]here",
        "[/broken markup",
        "2 of 5 trials done, best 0.2500",
        "kind=[red]",
        "register model",
    ):
        assert text in shown
    assert "\x1b" not in shown
