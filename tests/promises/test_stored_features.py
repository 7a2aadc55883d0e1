"""What 0.2.0 added opens whole today: approvals, a release, the log, findings, a refit and an ensemble."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.batches import flipped, orders
from tests.project import Project, azure_in_soak
from tests.promises.releases import Released, Today, differences

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("stored-features")]

CHURN = {"path": "data.csv", "target": "churn", "drop": ["spend"]}
ROWS = orders(2400).assign(order_id=range(5000, 7400))


@pytest.fixture
def codes(prefect_server, warm_jobs, anywhere, release_source, tmp_path):
    """The release's code and today's."""
    released, today = Released(release_source("0.2.0"), tmp_path / "witness.log"), Today()
    yield released, today
    released.stop()
    today.stop()
    assert released.loaded()


def test_every_record_of_the_release_opens_and_the_model_goes_on(anywhere, codes, tmp_path):
    (released, today), project, production = codes, anywhere, Project(tmp_path / "production", name="live")
    # The ensemble is the challenger in time order, unless one trial alone is best.
    sweep = {"search_space": "auto", "limits": {"max_total_trials": 3}}
    monitor = {"labels": "served.csv"}
    project.write_spec(
        data=CHURN, split={"time": "day"}, sweep=sweep, promote={"approval": True}, monitor=monitor
    )
    project.write_data(ROWS[:1200])
    for each in (project, production):
        flipped(ROWS[2000:]).to_csv(each.folder / "served.csv", index=False)
    assert released(project, "run")["ensemble"]["members"]
    released(project, "model", "approve", "--by=release", "--reason=ticket 7")
    predictions = released(project, "predict", "served.csv")
    findings = released(project, "monitor")
    released(project, "model", "release", "--to", production.spec_file)
    project.write_data(ROWS[:1600])
    waiting = released(project, "run")
    models = [released(each, "model", "list") for each in (project, production)]
    assert (findings["status"], waiting["outcome"]) == ("degraded", "awaiting_approval")
    assert (models[0][0]["approval"]["reason"], "-ensemble-" in models[0][0]["refit_of"]) == (
        "ticket 7",
        True,
    )

    assert differences(models, [today(each, "model", "list") for each in (project, production)]) == []
    # The log is read again, and the alarm is the one that was raised.
    now, same = today(project, "monitor"), ("status", "score", "predicted_rows", "labelled_rows", "alarms")
    assert differences({key: findings[key] for key in same}, now) == []
    for each in (project, production):
        assert differences(predictions, today(each, "predict", "served.csv")) == []
    assert "ticket 7" in Path(today(project, "history")["report"]).read_text()

    assert today(project, "model", "approve", waiting["source"])["version"] == 2
    # As the changelog says, an auto sweep's environment on Azure gains CatBoost, so its jobs run once more.
    if project.kind == "azure":
        assert today(project, "run")["outcome"] == "kept"
    rerun = today(project, "run")
    assert (rerun["outcome"], all(job["reused"] for job in rerun["jobs"])) == ("unchanged", True)
    project.write_data(ROWS[:2000])
    later = today(project, "run")
    assert (later["outcome"], later["rule"], later["rival"]) == ("awaiting_approval", "routine", "version 2")


@azure_in_soak
def test_a_champion_that_was_split_at_random_carries_over_to_a_split_by_time(anywhere, codes):
    (released, today), project = codes, anywhere
    project.write_spec(data=CHURN, train={"inputs": {"model": "linear"}})
    project.write_data(ROWS[:2000])
    assert "split is random" in json.dumps(released(project, "run")["data"]["warnings"])
    assert today(project, "plan")["max_new_jobs"] == 0
    project.write_data(pd.concat([ROWS[2000:], ROWS[:2000]]))
    later = today(project, "run")
    assert (later["outcome"], later["rival"], later["data"]["split"]) == (
        "promoted",
        "version 1",
        "by time ('day')",
    )
    assert later["comparisons"][0]["rows"] == later["data"]["holdout_rows"] == 320
