"""The monitor flow, its retraining, and the pages that show a model's life."""

import json
import logging
import os
import re

import pytest
from prefect import get_client
from prefect.client.schemas.filters import LogFilter
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogHandler
from prefect.states import Pending

from retrainer.core.errors import JobError
from retrainer.deployments.flow_kinds import MONITORING
from retrainer.deployments.registration import flow_kinds_of, flow_variables, register
from retrainer.flows import monitor, retrain
from tests.project import customers, eventually

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

HOSTILE = "<img src=x onerror=alert(1)>"


def rows(count, seed):
    found = customers(count, seed).rename(columns={"visits": HOSTILE})
    return found.assign(customer_id=[f"c{seed}-{n}" for n in range(count)])


@pytest.fixture
def predict(project, cli):
    def score(table):
        table.drop(columns="churn").to_csv(file := project.folder / "new.csv", index=False)
        code, _, errors = cli("predict", file, "--spec", project.spec_file)
        assert code == 0, errors
        return errors

    project.write_data(rows(300, 0))
    return score


def degrade(project, predict, **sections):
    project.write_script(monitor={"labels": "labels.csv", "retrain": True, "period": "month"}, **sections)
    project.run()
    predict(served := rows(300, 1))
    served.assign(churn=served.churn.to_numpy()[::-1]).to_csv(project.folder / "labels.csv", index=False)


def test_nothing_is_logged_unless_the_spec_asks_but_broken_columns_are_named(project, predict, cli):
    project.write_script()
    project.run()
    warning = predict(rows(100, 1).assign(**{HOSTILE: None}, usage=lambda table: table.usage * 100))
    assert re.findall(r"'([^']+)' is", warning) == ["usage", HOSTILE]
    code, _, errors = cli("monitor", "--spec", project.spec_file)
    assert (code, "Add `monitor: true`" in errors, (project.home / "monitor").exists()) == (2, True, False)


def test_bad_input_gets_a_message_and_old_predictions_are_removed(project, predict):
    project.write_script(monitor={"retain": "30d"}, split={"key": "customer_id"})
    project.change_spec(data={"path": "data.csv", "target": "churn", "drop": ["customer_id"]})
    project.run()
    assert "lacks the key 'customer_id'" in predict(rows(70, 1).drop(columns="customer_id"))
    predict(rows(80, 2).assign(**{HOSTILE: None}))
    found = monitor(project.spec_file)
    assert (found.status, found.score, found.predicted_rows, found.columns) == (
        "suspect_inputs",
        None,
        150,
        (HOSTILE,),
    )
    assert [note.split(" the ")[0] for note in found.notes] == [
        "70 of 150 predictions were made without",
        "None of",
    ]
    page = found.report.read_text()
    assert (HOSTILE in page, "&lt;img src=x" in page) == (False, True)

    for file in (log := project.home / "monitor/churn/predictions").iterdir():
        os.utime(file, (0, 0))
    later = monitor(project.spec_file)
    assert (later.status, later.predicted_rows, later.periods, [*log.iterdir()]) == (
        "no_data",
        0,
        found.periods,
        [],
    )


def test_rows_that_the_model_was_trained_on_give_no_live_score(project, predict):
    project.write_script(monitor=True)
    trained = project.run().data
    predict(rows(300, 0))
    found = monitor(project.spec_file)
    assert (found.predicted_rows, found.labelled_rows) == (300, trained.holdout_rows)
    assert found.notes == (
        f"{trained.train_rows} predictions got no label, since the model was trained on those rows.",
    )


def test_degradation_is_told_once_and_starts_one_run(project, predict, inbox):
    degrade(project, predict, notify={"webhook": inbox.url, "events": ["degraded"]})
    # The run's own check finds the degradation too.
    labelled = (project.folder / "labels.csv").read_text().partition("\n")[2]
    project.data_file.write_text(project.data_file.read_text() + labelled)
    states = [monitor(project.spec_file, return_state=True) for _ in range(2)]
    assert [(state.name, state.result().score < 0.6) for state in states] == [("Degraded", True)] * 2
    (alarm,) = states[1].result().alarms
    assert (inbox.events(), len(project.jobs("check"))) == (["retrainer.model.degraded"], 1)
    page = states[1].result().report.read_text()
    assert (bool(alarm.retraining), page.count(">Stopped</td>"), "A retraining run was started" in page) == (
        True,
        1,
        True,
    )


def test_under_serve_it_has_a_schedule_and_even_after_a_crash_starts_one_run(
    project, predict, deploy, monkeypatch
):
    degrade(project, predict)
    served = deploy(project)
    client, spec = served.client, project.spec()
    assert MONITORING in flow_kinds_of(client, spec)
    deployment = register(client, spec, flow_kind=MONITORING)
    assert deployment.schedules[0].schedule.cron == "0 6 * * *"
    for name, value in flow_variables(spec, None).items():
        monkeypatch.setenv(name, value)
    for _ in range(2):
        # As if it had died before it could record anything.
        (project.home / "monitor/churn/findings.json").unlink(missing_ok=True)
        run = client.create_flow_run_from_deployment(deployment.id, state=Pending())
        assert run_flow(MONITORING.flow, flow_run=run, return_type="state").name == "Degraded"
    client.delete_deployment(deployment.id)
    assert ["degraded" in run.tags for run in served.runs()] == [True]


def test_prefect_mlflow_and_the_history_follow_a_promotion_and_a_rollback(project, cli, deploy):
    project.write_script(threshold=1)
    first = project.run()
    state = retrain(project.spec_file, ["train.inputs.threshold=0"], return_state=True)
    result, version = state.result(), project.versions()[-1]
    assert state.message.startswith("Promoted: version 2 of churn is the new champion. The challenger is")
    assert result.details[0] == "Retrained because input threshold changed from 1 to 0."

    run = project.mlflow.get_run(version.lineage.run_id).data
    assert run.metrics[f"retrainer.holdout.{result.metric}"] == result.challenger
    assert run.tags["mlflow.note.content"].startswith("Promoted: version 2")
    files = project.mlflow.list_artifacts(version.lineage.run_id, f"report/{result.report.parent.name}")
    assert "report.html" in [each.path.rpartition("/")[2] for each in files]
    assert project.mlflow.get_model_version("churn", "2").description.startswith(
        f"Promoted by the gate: {result.metric} {result.challenger:.3f} on the holdout, trained on"
    )

    def summaries():
        with get_client(sync_client=True) as client:
            found = [each for each in client.read_artifacts() if each.key == "churn-report"]
        return [each.description for each in sorted(found, key=lambda each: each.created)]

    assert cli("model", "rollback", "--spec", project.spec_file)[0] == 0
    deploy(project).served.follow_champion()
    assert [each.partition(" of ")[0] for each in summaries()[-2:]] == [
        "Promoted: version 2",
        "Rolled back: version 3",
    ]
    code, output, _ = cli("history", "--json", "--spec", project.spec_file)
    page = (project.home / "reports/churn/history.html").read_text()
    assert (code, json.loads(output)) == (0, {"report": str(project.home / "reports/churn/history.html")})
    assert all(
        text in page for text in ("Champion</dt><dd>Version 3<", "restores version 1", "not monitored")
    )
    assert re.findall(r'href="([^"]+)/report.html"', page) == [
        each.report.parent.name for each in (result, first)
    ]


def test_log_lines_have_a_subject_and_a_failure_is_logged_once(project):
    project.write_script("sys.exit('out of ideas')")
    state = retrain(project.spec_file, return_state=True)
    with pytest.raises(JobError):
        state.result()

    def lines():
        APILogHandler().flush()
        with get_client(sync_client=True) as client:
            found = client.read_logs(LogFilter(flow_run_id={"any_": [state.state_details.flow_run_id]}))
        return found if any(each.task_run_id is None and "Failed" in each.message for each in found) else None

    found = eventually(lines, 30)
    assert any(each.message.startswith("Environment: the current interpreter") for each in found)
    error, *others = [each for each in found if "exited with" in each.message]
    assert [each.message for each in others] == []
    assert (error.level, "Fix the cause" in error.message) == (logging.ERROR, True)
    assert not any("Traceback" in each.message for each in found)
