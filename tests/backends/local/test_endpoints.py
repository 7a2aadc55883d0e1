"""The local workspace's endpoints, with real servers."""

import io
import itertools
import json
import os
import signal
import socket

import pandas as pd
import psutil
import pytest
import requests

from retrainer.backends.local.state.locks import is_held
from retrainer.backends.local.state.model_folder import ModelFolder
from retrainer.core.deploying.verification import sample_for
from retrainer.core.errors import RetrainerError
from retrainer.core.records import Run
from retrainer.programs.common.files import HOLDOUT_FILE
from tests.endpoints import BODY, Client, roll_out, train
from tests.project import customers, eventually, is_gone

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def folder_of(project):
    return project.home / "endpoints/online/churn-online"


def server_of(project):
    return psutil.Process(int((folder_of(project) / "server.pid").read_text()))


def deployments(project):
    return {each.version: each.traffic for each in project.workspace.online.get("churn-online").deployments}


@pytest.mark.slow
def test_a_promotion_and_a_rollback_under_load_lose_no_request(project, cli):
    train(project, 1, online=True)
    client = Client(project, cli)
    project.write_script(threshold=0, deploy={"online": {"instance_count": 2}})
    with client.under_load() as answers:
        eventually(lambda: all(answers))
        assert project.run().deployed.online.version == 2
        eventually(lambda: all(each[-1] == '["yes"]' for each in answers))
        for instance in server_of(project).children():
            instance.kill()
        assert cli("model", "rollback", "--spec", project.spec_file)[0] == 0
        eventually(lambda: all(each[-1] == '["no"]' for each in answers))
    for each in answers:
        assert [answer for answer, _ in itertools.groupby(each)] == ['["no"]', '["yes"]', '["no"]']
    assert deployments(project) == {3: 100}


def test_bad_requests_are_refused_and_the_server_stays_up(project, cli):
    spec = ("--spec", project.spec_file)
    project.write_spec(
        train={"inputs": {"model": "linear"}}, deploy={"online": {"max_body_mb": 1}}, monitor=True
    )
    assert project.run().deployed.online.changed
    client, split = Client(project, cli), BODY["input_data"]
    assert client.url.startswith("http://127.0.0.1:")
    assert (folder_of(project) / "key").stat().st_mode & 0o777 == 0o600
    assert client.key not in "".join(cli("deploy", *spec)[1:])
    record = dict(zip(split["columns"], split["data"][0], strict=True))
    for body in ({"dataframe_split": split}, {"dataframe_records": [record]}, {"instances": [record]}):
        assert client.post(body).json() == {"predictions": ["yes"]}
    assert client.post("plan,usage,visits\npro,0.5,3\n", **{"Content-Type": "text/csv"}).ok

    assert requests.post(client.url, json=BODY).status_code == 401
    assert client.post(Authorization="Bearer wröng").status_code == 401
    assert requests.post(client.url.replace("score", "reload")).status_code == 401
    for body, status, cause in [
        ("{", 400, "not valid JSON"),
        (b"\xff", 400, "not UTF-8"),
        ("[" * 100_000, 400, "not valid JSON"),
        ({"rows": []}, 400, "exactly one of"),
        ({"input_data": {"columns": ["visits", "plan"], "data": [[1, "a"]]}}, 400, "lacks: 'usage'"),
        ({"input_data": split | {"data": [[1, 2]]}}, 400, "row 1 has 2 values for 3 columns"),
        ({"input_data": split | {"data": [["much", 2, "pro"]]}}, 400, "'usage'"),
        ({"input_data": split | {"data": [[[1], 2, "pro"]]}}, 400, "a list or an object"),
        ({"input_data": {"columns": split["columns"], "data": []}}, 400, "no rows"),
        ({"input_data": split | {"index": [1, 2]}}, 400, "differ in length"),
        ({"dataframe_records": [record, {"usage": 1, "plan": "a"}]}, 400, "Some rows lack columns"),
        (" " * 3_000_000, 413, "limit of 1 MB"),
        (iter([b" " * 600_000] * 2), 413, "limit of 1 MB"),
    ]:
        reply = client.post(body)
        assert (reply.status_code, cause in reply.json()["message"]) == (status, True), reply.text
    assert client.answer() == ["yes"]

    # As at a reboot.
    processes = [server_of(project), *server_of(project).children()]
    os.kill(processes[0].pid, signal.SIGKILL)
    eventually(lambda: all(is_gone(each.pid) for each in processes))
    # The five answered requests, and no refused one.
    log = [line for file in project.home.glob("monitor/churn/predictions/*") for line in file.open()]
    assert sum(len(json.loads(line)["data"]) for line in log if line.strip()) == 5
    assert (Client(project, cli).served, client.answer()) == (client.served, ["yes"])

    assert "churn-online is down" in cli("deploy", "--stop", *spec)[1]
    assert not is_held(folder_of(project) / "server.lock")
    assert "Nothing was stopped" in cli("deploy", "--stop", *spec)[1]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, errors = cli("deploy", f"--set=deploy.online.port={taken.getsockname()[1]}", *spec)
    assert (code, "is in use" in errors) == (2, True)


def test_a_request_is_read_as_a_file_is(project, cli):
    spec, rows = ("--spec", project.spec_file), customers(600)
    # Few values, so that trees split on them, with digits that pandas' default parser misreads.
    rows["heat"] = (rows.visits * 0.0123457 + 0.2) * 41
    rows["member"] = rows.plan != "pro"
    rows["churn"] = rows.heat * 10 + rows.member * 50 + rows.usage
    project.write_data(rows := rows.drop(columns=["visits", "plan"]))
    assert (pd.read_csv(project.data_file).heat != rows.heat).any()
    project.write_spec(train={"inputs": {"max_bins": 8}}, deploy={"online": {"name": "heat-api"}})
    project.run()
    client, body = Client(project, cli), rows.to_dict("split")
    scored = [row["prediction"] for row in json.loads(cli("predict", project.data_file, "--json", *spec)[1])]
    assert client.post({"input_data": body}).json() == scored

    def ask(*cells):
        return client.post({"input_data": [{"usage": 0, "heat": 9, "member": cell} for cell in cells]}).json()

    no, yes = ask(False, True)
    assert (no < yes, ask(0, "0", "no", "FALSE", 0.0), ask(1, "Yes")) == (True, [no] * 5, [yes] * 2)
    assert "should hold true or false" in ask("maybe")["message"]

    assert "heat-api is still up" in cli("deploy", "--stop", "--set=deploy.online.name=other", *spec)[2]
    project.write_spec()
    assert "heat-api is down" in cli("deploy", "--stop", *spec)[1]


def test_a_deployment_that_differs_from_the_gate_or_hangs_is_withdrawn(project, cli):
    train(project, 1, online=True)
    client = Client(project, cli)
    train(project, 0, online={"request_settings": {"request_timeout_ms": 500}})
    rule = project.versions()[-1].path / "code/rule.py"
    for old, new, cause in [
        (">", "<", "differs from the gate"),
        ("return (", "import time; time.sleep(60); return (", "took more than 0.5 s"),
        ("class Rule:", "import missing\nclass Rule:", "(?s)could not be loaded.*No module named 'missing'"),
    ]:
        rule.write_text(rule.read_text().replace(old, new) + "\n")
        # Or the edit would be undone as damage.
        ModelFolder(rule.parents[1]).seal()
        with pytest.raises(RetrainerError, match=cause):
            roll_out(project)
        assert (deployments(project), client.answer()) == ({1: 100}, ["no"])


def test_the_check_sends_numbers_as_the_gates_job_read_them(project, monkeypatch):
    rows = customers()
    project.write_data(rows.assign(usage=rows["usage"] / 7))
    # A stored scoring job without the setting read them with pandas' default parser.
    with monkeypatch.context() as older:
        older.setattr("retrainer.core.jobs.kinds.score.EXACT_SETTING", "another")
        train(project, 1 / 7)
    train(project, 0)
    sent = []
    for version, precision in zip(project.versions(), (None, "round_trip"), strict=True):
        sample = sample_for(project.workspace, project.spec(), version.lineage, Run("test"))
        holdout = project.workspace.resources.part(version.lineage.data, HOLDOUT_FILE, 10**6)
        sent.append([row[sample.columns.index("usage")] for row in sample.rows])
        assert sent[-1] == pd.read_csv(io.BytesIO(holdout), float_precision=precision)["usage"][:50].tolist()
    assert sent[0] != sent[1]


def test_batch_scoring_keeps_the_order_of_rows_across_chunks(project, cli):
    spec, new, out = ("--spec", project.spec_file), project.folder / "new.csv", project.folder / "out.csv"
    (rows := customers(45_000, seed=1)).to_csv(new, index=False)
    assert "has no endpoint" in cli("deploy", *spec)[2]
    assert "has no batch endpoint" in cli("predict", "--batch", new, *spec)[2]
    project.write_spec(deploy={"batch": True})
    assert "no registered model" in cli("predict", "--batch", new, *spec)[2]
    train(project, 0, batch=True)
    result = json.loads(cli("predict", "--batch", new, "-o", out, "--json", *spec)[1])
    assert result == {"path": str(out), "rows": 45_000, "name": "churn", "version": 1}
    assert list(pd.read_csv(out).prediction == "yes") == list(rows.usage > 0)

    state = project.home / "endpoints/batch/churn-batch/endpoint.json"
    state.write_text(json.dumps({"format": 2}))
    assert "Upgrade retrainer" in cli("deploy", *spec)[2]


def test_files_are_scored_by_the_version_that_is_served_until_the_champion_is(project, cli):
    def scorers():
        words = (
            "predict",
            project.data_file,
            "-o",
            project.folder / "out.csv",
            "--json",
            "--spec",
            project.spec_file,
        )
        return [json.loads(cli(*words, *flags)[1])["version"] for flags in ([], ["--batch"])]

    train(project, 1, online=True, batch=True)
    roll_out(project)
    train(project, 0, online=True, batch=True)
    assert scorers() == [1, 1]
    assert (project.run().deployed.batch.version, scorers()) == (2, [2, 2])
