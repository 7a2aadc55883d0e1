"""Endpoints through the real SDK. The stand-in runs the uploaded scoring script and pipeline."""

import json
from pathlib import Path

import pandas as pd
import pytest

from retrainer.core.errors import RetrainerError
from retrainer.flows import score_batch
from tests.endpoints import Client, roll_out, train
from tests.project import customers, eventually

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("prefect_server")]
STEPPED = {"traffic_steps": [10], "step_seconds": 0}


def story(azure):
    """What has happened since the last call, with each deployment called by its version."""
    told, azure.rollout = azure.rollout, []
    return [
        (what, {key[:2]: share for key, share in whom.items()} if what == "route" else whom[:2])
        for what, whom in told
    ]


def standing(azure, kind="online"):
    endpoint = azure.endpoints[kind][f"churn-{kind}"]
    return {name[:2]: endpoint.traffic.get(name, 0) for name in endpoint.deployments}


def rewrite_model(old, new):
    def tamper(folder):
        rule = folder / "model/files/code/rule.py"
        rule.write_text(rule.read_text().replace(old, new))

    return tamper


def test_a_rollout_a_failed_check_and_a_rollback(cloud, azure, cli):
    spec = ("--spec", cloud.spec_file)
    train(cloud, 1, online=STEPPED | {"instance_count": 2, "instance_type": "Standard_DS4_v2"})
    writes = azure.writes()
    assert "2 x Standard_DS4_v2 running, 1.00 USD an hour or 730 a month" in cli("plan", *spec)[1]
    assert azure.writes() == writes
    client = Client(cloud, cli)
    assert story(azure) == [("add", "v1"), ("ask", "v1"), ("route", {"v1": 100})]
    (sent,) = azure.endpoints["online"]["churn-online"].deployments.values()
    assert (sent["sku"]["capacity"], sent["properties"]["instanceType"]) == (2, "Standard_DS4_v2")
    # As long as the local server waits, where Azure by itself would wait 5 s.
    assert sent["properties"]["requestSettings"]["requestTimeout"] == "PT1M"
    writes = azure.writes()
    assert (roll_out(cloud).online.changed, azure.writes(), client.answer()) == (False, writes, ["no"])

    # The second version wins the gate, but reaches its container altered.
    cloud.write_script(threshold=0, deploy={"online": STEPPED})
    azure.tampers = rewrite_model(">", "<")
    story(azure)
    with pytest.raises(
        RetrainerError, match=r"(?s)differs from the gate on \d+ of.*served before still does"
    ):
        cloud.run()
    assert story(azure) == [("add", "v2"), ("ask", "v2"), ("remove", "v2")]
    azure.tampers = rewrite_model("class Rule:", "import missing\nclass Rule:")
    code, _, errors = cli("deploy", *spec)
    assert (code, "container has crashed" in errors, "No module named 'missing'" in errors) == (1, True, True)
    assert (standing(azure), client.answer()) == ({"v1": 100}, ["no"])

    def told():
        (found,) = json.loads(cli("status", "--json", *spec)[1])
        page = Path(json.loads(cli("history", "--json", *spec)[1])["report"]).read_text()
        return found["state"], found["champion"], found["serving"], "Its rollout failed" in page

    assert told() == ("failing", 2, 1, True)

    azure.tampers = lambda folder: None
    story(azure)
    result = cloud.run()
    assert story(azure) == [
        *(("add", "v2"), ("ask", "v2"), ("route", {"v1": 90, "v2": 10}), ("ask", "v2")),
        *(("route", {"v2": 100}), ("remove", "v1")),
    ]
    assert (result.outcome, result.deployed.online.version, client.answer()) == ("unchanged", 2, ["yes"])
    assert client.key not in result.model_dump_json()
    assert told() == ("ok", 2, 2, False)

    story(azure)
    assert "churn-online now serves version 3" in cli("model", "rollback", *spec)[1]
    assert story(azure) == [("add", "v3"), ("ask", "v3"), ("route", {"v3": 100}), ("remove", "v2")]
    assert client.answer() == ["no"]
    assert json.loads(cli("deploy", "--stop", "--json", *spec)[1]) == {"stopped": ["churn-online"]}
    assert not azure.endpoints["online"]


class Crash(BaseException):
    pass


@pytest.mark.slow
def test_a_rollout_that_dies_after_each_request_for_a_change_is_mended(cloud, azure, cli, monkeypatch):
    from retrainer.backends.azure.endpoints.base import AzureEndpoints

    def die_with_the_change_under_way(self, doing, begin):
        def send(client):
            # No poller, as there would be none after a kill.
            with monkeypatch.context() as patch:
                patch.setattr("azure.core.polling.LROPoller.__init__", lambda *_, **__: None)
                begin(client)

        self._session.call(doing, send)
        raise Crash

    def crashes():
        for count in range(10):
            try:
                roll_out(cloud)
            except Crash:
                continue
            return count
        return None

    monkeypatch.setattr(AzureEndpoints, "_change", die_with_the_change_under_way)
    train(cloud, 1, online=True)
    assert (crashes(), standing(azure)) == (3, {"v1": 100})
    train(cloud, 0, online={"traffic_steps": [10, 50], "step_seconds": 0})
    story(azure)
    assert (crashes(), standing(azure)) == (5, {"v2": 100})
    told = story(azure)
    assert told[:2] == [("add", "v2"), ("ask", "v2")]
    assert [each for each in told if each[0] != "ask"][1:] == [
        *(("route", {"v1": 90, "v2": 10}), ("route", {"v1": 50, "v2": 50}), ("route", {"v2": 100})),
        ("remove", "v1"),
    ]


@pytest.mark.soak
def test_a_rollback_in_mid_rollout_and_a_failed_deployment_that_still_answers(cloud, azure, cli, monkeypatch):
    def crash(_):
        raise Crash

    train(cloud, 1, online=True)
    roll_out(cloud)
    train(cloud, 0, online=STEPPED)
    monkeypatch.setattr("retrainer.core.deploying.rollout._Rollout._hold", crash)
    with pytest.raises(Crash):
        roll_out(cloud)
    story(azure)
    assert cli("model", "rollback", "--spec", cloud.spec_file)[0] == 0
    assert story(azure)[:3] == [("route", {"v1": 100}), ("remove", "v2"), ("add", "v3")]

    (serving,) = azure.endpoints["online"]["churn-online"].deployments.values()
    serving["properties"]["provisioningState"] = "Failed"
    roll_out(cloud)
    assert (story(azure), standing(azure)) == ([("add", "v3"), ("ask", "v3")], {"v3": 100})


@pytest.mark.slow
def test_a_kubernetes_endpoint_and_a_deployment_of_somebody_else(cloud, azure, cli):
    spec = ("--spec", cloud.spec_file)
    attached = {"computeType": "Kubernetes", "provisioningState": "Succeeded", "properties": {}}
    azure.computes["aks"] = azure.resource("computes/aks", attached)
    scale = {"type": "target_utilization", "min_instances": 1, "max_instances": 4, "polling_interval": 5}
    train(
        cloud,
        0,
        online={
            "compute": "azureml:aks",
            "scale_settings": scale,
            "resources": {"requests": {"cpu": "1", "memory": "1Gi"}},
        },
    )
    assert json.loads(cli("plan", "--json", *spec)[1])["standing_cost"] is None
    assert Client(cloud, cli).answer() == ["yes"]
    endpoint = azure.endpoints["online"]["churn-online"]
    (ours,) = endpoint.deployments.values()
    sent = ours["properties"]
    assert (sent["endpointComputeType"], sent["scaleSettings"]["maxInstances"]) == ("Kubernetes", 4)
    assert sent["containerResourceRequirements"]["containerResourceRequests"]["memory"] == "1Gi"
    code, _, errors = cli("deploy", "--set=deploy.online=true", *spec)
    assert (code, "Azure cannot move it" in errors) == (2, True)

    endpoint.deployments["blue"] = ours | {"name": "blue"}
    assert "stays" in cli("deploy", "--stop", *spec)[2]
    assert (list(endpoint.deployments), endpoint.traffic) == (["blue"], {})


@pytest.mark.slow
def test_a_batch_endpoint_follows_the_champion_and_scores_a_file_once(cloud, azure, cli):
    def started():
        return [name for name, job in azure.jobs.items() if job.body["jobType"] == "Pipeline"]

    spec, new, out = ("--spec", cloud.spec_file), cloud.folder / "new.csv", cloud.folder / "out.csv"
    (rows := customers(40, seed=3)).to_csv(new, index=False, sep=";", decimal=",")
    train(cloud, 1, batch=True)
    azure.inject("lose_reply", "invoke")
    for _ in range(2):
        assert cli("predict", "--batch", new, "-o", out, *spec)[0] == 0
        assert list(pd.read_csv(out).prediction == "yes") == list(rows.usage > 1)
    assert (len(started()), standing(azure, "batch")) == (1, {"v1": 100})

    cloud.write_script(threshold=0, deploy={"batch": True})
    assert (cloud.run().deployed.batch.version, standing(azure, "batch")) == (2, {"v2": 100})
    lake, folder = azure.container("lake"), "azureml://datastores/lake/paths/new/"
    for name, part in (("a", rows[:25]), ("b", rows[25:])):
        azure.storage.put(lake, f"new/{name}.csv", part.to_csv(index=False).encode())
    assert score_batch(cloud.spec_file, folder, out).rows == 40
    assert list(pd.read_csv(out).prediction == "yes") == list(rows.usage > 0)

    rows.drop(columns="usage").to_csv(new, index=False)
    code, _, errors = cli("predict", "--batch", new, "-o", out, *spec)
    assert (code, "the data lacks: 'usage'" in errors, len(pd.read_csv(out))) == (1, True, 40)
    new.write_bytes(b"")
    assert (cli("predict", "--batch", new, *spec)[0], len(started())) == (2, 3)

    azure.no_nodes = True
    cloud.change_spec(deploy={"batch": {"timeout": 1}})
    assert "Raise deploy.batch.timeout" in cli("predict", "--batch", folder, *spec)[2]
    eventually(lambda: azure.jobs[started()[-1]].status == "Canceled")


@pytest.mark.soak
def test_endpoints_run_in_their_own_environments_and_microsofts_server(cloud, azure, cli):
    azure.builds_environments = True
    cloud.write_spec(deploy={"online": True, "batch": True})
    cloud.run()
    client = Client(cloud, cli)
    assert client.answer() == ["yes"]
    refused = client.post({"input_data": {"columns": ["visits"], "data": [[1]]}})
    assert (refused.status_code, "'usage'" in refused.json()["message"]) == (424, True)
    assert score_batch(cloud.spec_file, cloud.data_file, cloud.folder / "out.csv").rows == 300
