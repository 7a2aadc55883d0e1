"""Each version keeps its spec, and one command trains it again on its own data."""

import html
import json
import re

import pandas as pd
import pytest
import yaml

from tests.project import azure_in_soak, customers

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def again(project, cli, monkeypatch, report):
    """Runs the report's command after the spec and the data have changed. Gives both models' answers."""
    (command,) = re.findall(r"its own data: <code>retrainer (.*?)</code>", report.read_text())
    project.write_data(customers(400, seed=5).assign(usage=lambda rows: -rows.usage))
    project.write_spec(train={"inputs": {"model": "extra_trees"}})
    customers(50, seed=9).assign(day="2025-01-01").to_csv(project.folder / "new.csv", index=False)
    monkeypatch.chdir(project.folder)
    assert project.kind != "local" or cli("gc")[0] == 0
    code, output, errors = cli(*html.unescape(command).split(), "--json")
    assert code == 0, errors
    assert len(project.versions()) == 1
    assert cli("model", "promote", json.loads(output)["job"])[0] == 0
    first, second = project.versions()
    assert first.lineage.source != second.lineage.source
    return [
        pd.DataFrame(json.loads(cli("predict", "new.csv", f"--version={n}", "--json")[1])) for n in (1, 2)
    ]


@pytest.mark.slow
@azure_in_soak
def test_a_version_keeps_its_spec_and_trains_to_the_same_model(anywhere, cli, monkeypatch):
    anywhere.write_spec(train={"inputs": {"model": "linear"}})
    written = json.loads(anywhere.spec_file.read_text())
    report = anywhere.run("train.inputs.C=0.03").report

    pd.testing.assert_frame_equal(*again(anywhere, cli, monkeypatch, report))
    assert yaml.safe_load(cli("model", "spec", 1)[1]) == written | {
        "train": {"inputs": {"model": "linear", "C": 0.03}}
    }
    assert cli("model", "retrain", 7)[0] == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["trial", "ensemble", "refit"])
def test_so_does_a_model_that_came_from_a_sweep_or_a_refit(project, cli, monkeypatch, kind):
    space = {"C": {"type": "choice", "values": [1, 2]}}
    sweep = {"search_space": space, "objective": {"primary_metric": "log_loss"}}
    sections = {"train": {"inputs": {"model": "linear", "C": 1e-4}}, "sweep": sweep}
    if kind != "trial":
        sections["sweep"] = sweep | {"search_space": "auto", "limits": {"max_total_trials": 3}}
        project.write_data(customers().assign(day=pd.date_range("2024-01-01", periods=300)))
        sections["promote"] = {"refit": kind == "refit"}
    project.write_spec(**sections)
    report, lineage = project.run().report, project.versions()[0].lineage
    assert (bool(lineage.ensemble), bool(lineage.refit_of)) == (kind != "trial", kind == "refit")

    pd.testing.assert_frame_equal(*again(project, cli, monkeypatch, report))
