"""Runs on data that grows: what is stopped, what is accepted and what is shipped."""

import json

import numpy as np
import pandas as pd
import pytest

from retrainer.core.errors import RowsStoppedError, UsageError
from retrainer.core.lifecycle.plan import make_plan
from tests.batches import broken_feed, flipped, orders
from tests.project import azure_in_soak, customers, grid

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

OLD, NEW = orders(2000), orders(150, 100)
CHURN = {"path": "data.csv", "target": "churn", "drop": ["spend"]}
LINEAR = {"inputs": {"model": "linear"}}


def planned(project):
    plan = make_plan(project.workspace, project.spec())
    return [each.step for each in plan.steps[3:] if each.action == "create"]


@pytest.mark.slow
def test_flipped_labels_stay_stopped_until_a_person_accepts_those_rows(anywhere, inbox, cli):
    def stopped(*pieces, overrides=()):
        anywhere.write_data(pd.concat([OLD, *pieces]))
        with pytest.raises(RowsStoppedError) as raised:
            anywhere.run(*overrides)
        return raised.value

    anywhere.write_script(data=CHURN, notify={"webhook": inbox.url, "events": ["degraded", "failed"]})
    anywhere.write_data(OLD)
    anywhere.run()
    stop = stopped(flipped(NEW))
    assert "the 150 new rows ('day' from 2025-04-11 to 2025-04-18)" in stop.cause
    assert f"--accept-rows {stop.job}" in stop.remedy
    assert stopped(flipped(NEW)).job == stop.job
    assert [event.rpartition(".")[2] for event in inbox.events()] == ["degraded", "failed", "failed"]

    good = orders(4000, 110)
    assert "150 of the 4,150 new rows ('day' from 2025-04-11" in stopped(flipped(NEW), good).cause
    assert [len(anywhere.jobs(step)) for step in ("train", "check")] == [1, 2]

    if anywhere.kind == "local":
        assert "150 of the" in stopped(flipped(NEW), good, overrides=["data.drop=[spend, noise]"]).cause

    words = [
        "--accept-rows",
        stop.job,
        "--by=ops",
        "--reason=a new law",
        "--set",
        "promote.when=never",
        "--spec",
        anywhere.spec_file,
    ]
    code, output, _ = cli("run", "--json", *words)
    assert (code, json.loads(output)["champion_on_new_rows"]["rows"]) == (0, 4150)
    if anywhere.kind == "local":
        assert cli("gc", "--spec", anywhere.spec_file)[0] == 0
        assert "'day' from 2025-11" in stopped(flipped(NEW), good, flipped(orders(900, 310))).cause
        anywhere.write_data(pd.concat([OLD, flipped(NEW), good]))
    assert anywhere.run().outcome == "promoted"
    assert anywhere.versions()[-1].lineage.data.new_rows.accepted_by == "by ops: a new law"


def test_a_target_in_another_unit_is_stopped_until_it_is_corrected(project, cli):
    project.write_spec(data={"path": "data.csv", "target": "spend", "drop": ["churn"]}, train=LINEAR)
    project.write_data(OLD)
    project.run()
    project.write_data(pd.concat([OLD, NEW.assign(spend=NEW["spend"] * 100)]))
    assert planned(project) == ["check", "train", "score", "score", "refit", "score"]
    code, _, errors = cli("run", "--spec", project.spec_file)
    assert (code, "another unit" in errors, f"{project.spec_file}' --accept-rows" in errors) == (
        2,
        True,
        True,
    )
    assert "another unit" in cli("plan", "--spec", project.spec_file)[2]
    assert "not a completed check job" in cli("run", "--accept-rows", "x", "--spec", project.spec_file)[2]

    project.write_data(pd.concat([OLD, NEW]))
    result = project.run()
    assert (result.outcome, result.notices, result.champion_on_new_rows.degraded) == ("promoted", (), False)


@pytest.mark.slow
def test_a_new_leak_is_stopped_and_dropping_it_dislodges_a_champion_that_has_it(project):
    project.write_spec(data=CHURN, train=LINEAR)
    project.write_data(OLD)
    project.run()
    project.write_data(OLD.assign(reason=np.where(OLD["churn"] == "yes", "moved", "")))
    with pytest.raises(UsageError, match="from 'reason' alone"):
        project.run()
    assert project.run("data.checks.leaks=warn").challenger == 1
    assert project.run().outcome == "unchanged"
    left = project.run("data.drop=[spend, reason]")
    assert (left.outcome, left.model.version, left.challenger < 0.99) == ("promoted", 3, True)
    assert "Version 2 does not count" in " ".join(left.details)


def test_a_broken_feed_names_the_columns_and_the_fall_and_is_not_shipped(project, inbox):
    project.write_spec(data=CHURN, notify={"webhook": inbox.url, "events": ["degraded"]})
    project.write_data(OLD)
    project.run()
    project.write_data(pd.concat([OLD, broken_feed(orders(300, 100))]))
    result = project.run()
    fresh, (fall, columns) = result.champion_on_new_rows, result.notices
    assert (result.outcome, fresh.rows, fresh.score < 0.75 < 0.9 < fresh.expected) == ("kept", 300, True)
    assert f"{fresh.score:.3f}" in fall
    assert all(repr(name) in columns for name in ("usage", "price", "plan", "channel"))
    ((_, sent),) = inbox.received
    assert (sent["event"], sent["score"]) == ("retrainer.model.degraded", fresh.score)
    page = result.report.read_text()
    assert ("Drift of the new rows" in page, page.count('<meter value="1.0"'), "<td>month" in page) == (
        True,
        4,
        False,
    )


@pytest.mark.slow
def test_with_split_time_the_refit_is_shipped_and_the_next_challenger_meets_the_judged_model(anywhere, cli):
    body = """
        log("fit", -abs(threshold))
        save(output, threshold)
        days = [line[:10] for line in open(data)][1:]
        pathlib.Path(output, "seen.json").write_text(json.dumps([len(days), min(days), max(days)]))
    """
    split = {"time": "day", "window": "10d"}
    anywhere.write_script(body, threshold=1, data=CHURN | {"history": "60d"}, split=split, sweep=grid(0))
    anywhere.write_data(OLD)
    assert planned(anywhere)[-2:] == ["refit", "score"]
    first = anywhere.run()
    assert json.loads((first.model.path / "seen.json").read_text()) == [1220, "2025-02-09", "2025-04-10"]
    assert "> 0.0" in (first.model.path / "code/rule.py").read_text()
    (listed,) = json.loads(cli("model", "list", "--json", "--spec", anywhere.spec_file)[1])
    assert (listed["refit_of"], listed["score"], "-refit-" in listed["source"]) == (
        first.source,
        first.challenger,
        True,
    )
    assert listed["trained_on"].startswith("1,220 rows from 2025-02-09 up to 2025-04-10")
    assert (planned(anywhere), anywhere.run().outcome) == ([], "unchanged")

    anywhere.write_data(pd.concat([OLD, NEW]))
    second = anywhere.run("promote.refit=false")
    page = second.report.read_text()
    assert all(f", after {each}" in page for each in ("2025-03-31, up to 2025-04-10", "2025-04-08"))
    assert (second.outcome, second.champion_on_new_rows.rows) == ("promoted", 150)
    assert anywhere.workspace.jobs.get(second.jobs[-1].name).parts["model"] == first.source
    assert json.loads((second.model.path / "seen.json").read_text())[2] == "2025-04-08"


def test_a_refit_that_disagrees_with_the_judged_model_is_not_registered(project):
    project.write_script("save(output, 9 if '-refit-' in data else 0)", data=CHURN, split={"time": "day"})
    project.write_data(OLD)
    result = project.run()
    assert (result.outcome, "registered as it was judged" in " ".join(result.details)) == ("promoted", True)
    assert project.versions()[0].lineage.source == result.source


@pytest.mark.parametrize(
    "trainer",
    ["xgboost", *(pytest.param(name, marks=pytest.mark.soak) for name in ("pytorch", "tensorflow"))],
)
@azure_in_soak
@pytest.mark.slow
def test_a_bundled_trainers_best_trial_is_refitted_and_checks_new_rows(anywhere, trainer):
    sweep = {"search_space": "auto", "limits": {"max_total_trials": 2}}
    anywhere.write_spec(data=CHURN, split={"time": "day"}, train={"trainer": trainer}, sweep=sweep)
    anywhere.write_data(OLD)
    assert anywhere.run().outcome == "promoted"
    assert anywhere.versions()[0].lineage.trained_rows == len(OLD)
    anywhere.write_data(pd.concat([OLD, flipped(NEW)]))
    with pytest.raises(RowsStoppedError, match="backwards"):
        anywhere.run()


def test_the_old_defaults_start_no_extra_job_and_ask_for_a_clear_gain(project):
    checks = {"new_labels": "ignore", "new_inputs": "ignore", "leaks": "warn"}
    project.write_script(
        data={"path": "data.csv", "target": "churn", "checks": checks}, promote={"when": "better"}
    )
    project.run()
    project.write_data(pd.concat([customers(), customers(100, 1)]))
    result = project.run()
    assert (result.outcome, [job.step for job in result.jobs]) == ("kept", ["train", "score", "score"])
    assert project.run("promote.when=auto").outcome == "promoted"


@pytest.mark.slow
def test_a_table_of_text_alone_retrains_on_new_rows_with_no_finding_and_is_scored(project, cli):
    rows = customers(700)
    said = (
        rows.churn.map({"yes": "wants to leave us", "no": "is happy to stay"})
        + " after call "
        + rows.index.astype(str)
    )
    project.write_data((table := rows[["churn"]].assign(note=said))[:500])
    project.run()
    project.write_data(table)

    result = project.run()
    code, _, errors = cli("predict", project.data_file, "--spec", project.spec_file)

    assert (result.outcome, result.challenger, result.champion_on_new_rows.rows) == ("promoted", 1, 200)
    (warning,) = result.data.warnings
    assert (warning.startswith("'note': learned from as free text."), result.notices) == (True, ())
    assert (code, errors) == (0, "Scored with churn version 2.\n")
