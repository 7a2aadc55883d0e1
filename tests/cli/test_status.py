"""A model's state, in the terminal and on its history."""

import json
import re
import shutil
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pandas as pd
import pytest

from retrainer.core.errors import RetrainerError
from retrainer.core.registry.approval import reject
from retrainer.core.report.runs import runs_of
from retrainer.core.report.status import TITLES, Facts, status_of
from tests.batches import flipped, orders
from tests.project import Project

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


@pytest.mark.integration
def test_the_command_and_the_history_agree_through_a_models_life(project, cli):
    def state():
        (found,) = json.loads(cli("status", "--json", "--spec", project.spec_file)[1])
        assert cli("history", "--spec", project.spec_file)[0] == 0
        page = (project.home / "reports/churn/history.html").read_text()
        assert f'class="state">{TITLES[found["state"]]}<' in page
        assert "file://" not in page
        return (
            found["state"],
            found["champion"],
            found["serving"],
            bool(re.search("await(s|ed) approval", page)),
        )

    project.write_data(rows := orders(1000).drop(columns="spend"))
    project.write_script(threshold=0.7, triggers={"cron": "0 3 * * *"})
    project.run()
    assert state() == ("ok", 1, 1, False)
    facts = Facts.of(project.workspace, project.home, project.spec())
    assert status_of(replace(facts, now=facts.now + timedelta(days=3))).state == "stale"
    assert status_of(replace(facts, serving=None)).reason == "The endpoint serves nothing."
    project.run("train.inputs.threshold=0", "promote.approval=true", "promote.when=always")
    assert state() == ("awaiting_approval", 1, 1, True)
    reject(project.workspace, "churn", "", "risk team", "not now")
    assert state() == ("ok", 1, 1, False)

    project.write_data(pd.concat([rows, flipped(orders(150, 50))])[list(rows)])
    with pytest.raises(RetrainerError):
        project.run()
    assert state()[0] == "stopped"
    report = Facts.of(project.workspace, project.home, project.spec()).runs[0].report.read_text()
    assert all(text in report for text in ("<img", "The labels", "on 150 new rows"))

    project.write_data(rows)
    with pytest.raises(RetrainerError):
        project.run("train.command=python nowhere.py ${{inputs.data}} ${{outputs.model}}")
    assert state()[0] == "failing"
    project.change_spec(no_such_key=1)
    assert cli("run", "--spec", project.spec_file)[0]
    assert "no_such_key" in runs_of(project.home, "churn")[-1].reason


def test_a_broken_spec_comes_first_and_hides_no_other_and_a_full_disk_is_told(project, cli, monkeypatch):
    other = Project(project.folder / "other", name="prices")
    other.write_spec(no_such_key=1)
    specs = ("--spec", project.spec_file, "--spec", other.spec_file)
    found = json.loads(cli("status", "--json", *specs)[1])
    assert [(each["name"], each["state"]) for each in found] == [("prices", "failing"), ("churn", "no_model")]
    assert "no_such_key" in found[0]["reason"]

    project.home.mkdir(exist_ok=True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e8, total=1e11))
    assert "has 0.5 GB left" in "".join(cli("status", *specs)[1:])
