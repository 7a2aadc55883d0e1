"""Whole runs: who the rival is, what adds up over runs, and what a run that cannot judge looks like."""

import json

import numpy as np
import pandas as pd
import pytest

from retrainer import IncomparableError, RowsStoppedError
from retrainer.core.jobs.kinds import check
from retrainer.core.jobs.requests import program_request
from tests.batches import orders
from tests.project import azure_in_soak, customers

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

ROWS = orders(3000)
CHURN = {"path": "data.csv", "target": "churn", "drop": ["spend"]}
LINEAR = {"inputs": {"model": "linear"}}


def run_on(project, rows, *overrides):
    project.write_data(rows.sample(frac=1, random_state=0))
    return project.run(*overrides)


def test_the_rival_is_the_model_in_service_unless_that_has_seen_the_holdout(project):
    project.write_spec(data=CHURN, train=LINEAR, split={"time": "day", "window": "10d"})
    first, second = run_on(project, ROWS[:2000]), run_on(project, ROWS[:2200])
    # The new rows are exactly one window, so the challenger is the champion over again.
    assert (second.rival, second.challenger) == ("version 1", pytest.approx(second.champion))
    assert second.reason.startswith("The challenger has newer data, and is as good as version 1 (ROC AUC 0.9")
    third = run_on(project, ROWS[:2300], "promote.when=never")
    assert (first.rival, third.rival) == ("a constant", "version 2 before its refit")
    assert "Version 2 before its refit" in third.report.read_text()


def test_a_routine_challenger_that_is_clearly_worse_is_kept_and_not_refitted(project):
    project.write_script("save(output, 0 if len(open(data).readlines()) < 2020 else 2)", data=CHURN)
    run_on(project, ROWS[:2000])
    result = run_on(project, ROWS)
    assert (result.outcome, result.rule, result.data.holdout_rows) == ("kept", "routine", 600)
    assert [job.step for job in result.jobs] == ["train", "check", "score", "score"]


@pytest.mark.slow
def test_a_changed_recipe_gets_the_larger_holdout_and_a_rival_with_the_same_rows(project):
    project.write_script(threshold=1, data=CHURN)
    sizes = [run_on(project, ROWS[:count]).data.holdout_rows for count in (2700, 3000)]
    better = project.run("train.inputs.threshold=0")
    assert (sizes, better.data.holdout_rows, better.rival) == ([540, 240], 300, "version 1")
    assert (better.outcome, project.run("train.inputs.threshold=0").outcome) == ("promoted", "unchanged")


@pytest.mark.slow
def test_twenty_rows_a_day_are_judged_in_the_end(project):
    project.write_script(data=CHURN)
    noise = np.random.default_rng(0).choice(["yes", "no"], 3000)
    rows = ROWS.assign(churn=ROWS["churn"].mask(np.arange(3000) >= 2000, noise))
    run_on(project, rows[:2000])
    result = run_on(project, rows[:2020])
    assert (result.outcome, result.data.holdout_rows) == ("promoted", 200)
    assert "With 20 new rows since version 1, the score rests on earlier rows too" in " ".join(result.details)
    with pytest.raises(RowsStoppedError, match="partly noise"):
        _ = [run_on(project, rows[:count]) for count in range(2040, 2400, 20)]
    assert len(project.versions()) > 2


@azure_in_soak
@pytest.mark.slow
def test_a_change_of_split_fails_the_run_until_new_rows_settle_it(anywhere, inbox, cli):
    notify = {"webhook": inbox.url, "events": ["failed"]}
    anywhere.write_script(data=CHURN, notify=notify)
    run_on(anywhere, ROWS[:2000])
    anywhere.change_spec(split={"detect_time": False})
    with pytest.raises(IncomparableError, match="only new rows can settle it") as raised:
        anywhere.run()
    code, output, _ = cli("run", "--json", "--spec", anywhere.spec_file)
    assert (raised.value.result.model.version, code, json.loads(output)["outcome"]) == (1, 2, "incomparable")
    assert inbox.events() == ["retrainer.run.failed"]
    later = run_on(anywhere, ROWS[:2400])
    assert (later.outcome, later.comparisons[0].rows) == ("promoted", pytest.approx(80, abs=20))


@pytest.mark.slow
def test_a_champion_that_uses_a_dropped_column_does_not_bar_the_way(project):
    rows = customers(600)
    project.write_spec(train=LINEAR)
    run_on(
        project, rows.assign(duration=(rows["churn"] == "yes") + np.random.default_rng(1).normal(0, 0.3, 600))
    )
    assert project.run("data.drop=[duration]", "promote.when=better").outcome == "kept"
    result = project.run("data.drop=[duration]")
    assert (result.outcome, result.rule) == ("promoted", "first_model")
    assert "Version 1 does not count, since it uses 'duration', which is now left out." in result.details


def test_an_export_that_has_lost_whole_groups_is_stopped_until_it_is_accepted(project):
    project.write_script()
    run_on(project, rows := customers(900))
    with pytest.raises(RowsStoppedError, match="values of 'plan' have vanished") as raised:
        run_on(project, pd.concat([rows, customers(30, 1)]).query("plan != 'pro'"))
    from retrainer.flows import retrain

    assert retrain(project.spec_file, accept_rows=raised.value.job).outcome == "promoted"


def test_no_model_is_promoted_when_the_check_job_fails(project, monkeypatch):
    project.write_script(threshold=1, promote={"when": "better"})
    project.run()
    monkeypatch.setattr(
        check,
        "program_request",
        lambda spec, kind, _, **given: program_request(spec, kind, "absent", **given),
    )
    with pytest.raises(IncomparableError, match="could not be checked"):
        run_on(project, customers(900), "train.inputs.threshold=0")
    assert len(project.versions()) == 1


def test_always_promotes_although_the_refit_disagrees_and_is_listed_as_forced(project, cli):
    body = "save(output, 9 if '-refit-' in data and threshold else 0)"
    project.write_script(body, data=CHURN, promote={"when": "always"})
    run_on(project, ROWS)
    result = project.run("train.inputs.threshold=1")
    assert (result.outcome, project.versions()[-1].lineage.source) == ("promoted", result.source)
    listed = cli("model", "list", "--spec", project.spec_file)[1]
    assert ("force" in listed, "by the gate" in listed) == (True, False)


def test_predict_names_a_calendar_column_that_is_blank_or_impossible_but_not_one_in_season(project, cli):
    rows = customers(600).assign(hr=np.arange(600) % 12)
    project.write_spec(train=LINEAR)
    run_on(project, rows)
    for hours, said in (
        (rows["hr"] + 12, ""),
        (np.nan, "'hr' is blank"),
        (rows["hr"] * 60, "'hr' has values"),
    ):
        rows.assign(hr=hours).to_csv(file := project.folder / "new.csv", index=False)
        errors = cli("predict", file, "--spec", project.spec_file)[2]
        assert (said in errors, "Note:" in errors or "Warning:" in errors) == (True, bool(said))


def test_the_trainer_logs_the_scores_of_the_positive_class(project):
    source = np.random.default_rng(0)
    project.write_spec(train=LINEAR)
    run_on(project, customers().assign(churn=np.where(source.random(300) < 0.1, "defect", "ok")))
    assert project.jobs("train")[0].metrics["recall"] == 0


@pytest.mark.parametrize("command", ["python train.py x ${{outputs.model}} 0", None])
def test_a_script_that_reads_the_original_data_is_refused_before_any_job(project, cli, command):
    project.write_script("" if command else f"SOURCE = {str(project.data_file)!r}")
    code, _, errors = cli(
        "run", "--spec", project.spec_file, *([f"--set=train.command={command}"] if command else [])
    )
    assert (code, "would train on the holdout" in errors, project.jobs()) == (2, True, [])
