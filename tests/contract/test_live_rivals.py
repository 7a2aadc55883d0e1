"""Live labels judge a promotion, on each workspace."""

import json

import pandas as pd
import pytest

from retrainer.core.registry.approval import approve
from retrainer.flows import monitor
from tests.project import azure_in_soak, customers

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def keyed(rows, seed, bar):
    """Customers leave where `usage` is over `bar`."""
    found = customers(rows, seed).assign(customer=[f"c{seed}-{n}" for n in range(rows)], country="uk")
    return found.assign(
        churn=(found.usage > bar).map({True: "yes", False: "no"}).where(found.visits > 1, "yes")
    )


@pytest.mark.slow
@azure_in_soak
def test_an_approver_sees_the_live_comparison_and_a_worse_champion_is_rolled_back_once(anywhere, cli, inbox):
    project, spec = anywhere, ("--spec", anywhere.spec_file)
    project.write_data(keyed(600, 0, 0))
    project.write_script(threshold=0.6, monitor={"key": "customer", "labels": "labels.csv"})
    project.run()
    assert project.run("train.inputs.threshold=0", "promote.approval=true").outcome == "awaiting_approval"

    def serve(seed):
        """The world has moved to where the first model is right."""
        (rows := keyed(500, seed, 0.6)).drop(columns="churn").to_csv(project.folder / "new.csv", index=False)
        assert cli("predict", project.folder / "new.csv", *spec)[0] == 0
        rows[["customer", "churn"]].to_csv(project.folder / "labels.csv", index=False)

    def status():
        (found,) = json.loads(cli("status", "--json", *spec)[1])
        return found

    serve(1)
    (waiting,) = monitor(project.spec_file).rivals
    assert (waiting.version, waiting.rows, waiting.low > 0, waiting.is_better) == (None, 500, True, False)
    assert (status()["state"], "500" in status()["waiting_live"]) == ("awaiting_approval", True)

    approve(project.workspace, project.name, "", "risk team", "")
    serve(2)
    labels = pd.read_csv(file := project.folder / "labels.csv")
    labels[(labels.churn == "yes") | (labels.index % 8 == 0)].to_csv(file, index=False)
    early = monitor(project.spec_file)
    assert (early.periods[-1].partial, early.rivals, early.status) == (True, (), "no_data")
    labels.to_csv(file, index=False)
    found = json.loads(cli("monitor", "--json", *spec)[1])
    (rival,) = found["rivals"]
    assert (found["status"], rival["version"], rival["high"] < 0) == ("degraded", 1, True)
    assert (status()["state"], status()["champion"]) == ("degraded", 2)

    labels.rename(columns={"churn": "left"}).to_csv(file, index=False)
    assert (monitor(project.spec_file).status, status()["state"]) == ("no_data", "degraded")
    labels.to_csv(file, index=False)

    watch = {"key": "customer", "labels": "labels.csv", "rollback": True}
    project.change_spec(monitor=watch, notify={"webhook": inbox.url})
    assert [monitor(project.spec_file).rolled_back_to for _ in range(2)] == [1, None]
    assert [news["subject"] for _, news in inbox.received] == ["churn has been rolled back to version 1."]
    assert [each.lineage.restores for each in project.versions()] == [None, None, 1]
    assert (status()["state"], status()["serving"]) == ("ok", 3)
