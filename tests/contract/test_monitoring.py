"""What is served is logged, joined with its labels and judged, on each workspace."""

import json
import os
import re

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from retrainer.flows import monitor
from tests.batches import broken_feed, orders
from tests.endpoints import Client
from tests.project import eventually

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def keyed(rows, first):
    return (
        orders(rows, first // 20).drop(columns="spend").assign(order=[f"o{first + n}" for n in range(rows)])
    )


def write_labels(folder, name, rows, age):
    folder.mkdir(exist_ok=True)
    rows[["churn", "order"]].to_csv(folder / name, index=False)
    os.utime(folder / name, (1e9 - age, 1e9 - age))


@pytest.mark.slow
def test_predictions_of_every_kind_meet_their_labels_and_a_broken_feed_is_named(anywhere, cli, inbox):
    project, spec, labels = anywhere, ("--spec", anywhere.spec_file), anywhere.folder / "labels"
    project.write_data(keyed(1000, 0))
    project.write_spec(
        train={"inputs": {"model": "linear"}},
        monitor={"key": "Order", "labels": "labels", "period": "month"},
        deploy={"online": True, "batch": True},
        notify={"webhook": inbox.url, "events": ["degraded", "suspect_inputs"]},
    )
    trained = project.run()
    assert monitor(project.spec_file).status == "no_data"

    def predict(rows, *flags):
        rows.drop(columns="churn").to_csv(file := project.folder / "new.csv", index=False)
        code, output, errors = cli("predict", file, "--json", *flags, *spec)
        assert code == 0, errors
        return [row["probability_yes"] for row in json.loads(output)], errors

    served = keyed(600, 1000)
    (first, quiet), (second, _) = predict(served[:200]), predict(served[200:400], "--batch")
    assert "differ from" not in quiet
    client, online = Client(project, cli), served[400:].drop(columns="churn").astype({"day": str})
    # Half of the requests ask only for labels. The last one is a test, and stays out of the log.
    for start in range(0, 200, 50):
        records = online[start : start + 50].to_dict("records")
        assert client.post({"dataframe_records": records, "params": {"probabilities": start < 100}}).ok
    asked = {"dataframe_records": online.assign(order="test").to_dict("records")}
    third = client.post(asked | {"params": {"probabilities": True, "log": False}}).json()["predictions"]
    served["rated"] = [*first, *second, *(row["probability_yes"] for row in third)]

    # Out of order, in part twice, with keys that were never scored, and corrected by a later file.
    known = served.sample(450, random_state=0)
    write_labels(labels, "z.csv", pd.concat([known[::-1], known[:40], keyed(30, 5000)]), age=20)
    write_labels(labels, "y.csv", known[:90].assign(churn="yes"), age=10)
    write_labels(labels, "a-corrections.csv", known[:90], age=0)
    found = eventually(
        lambda: (r := monitor(project.spec_file)).periods[-1].scored_rows == 450 and r, pause=1
    )
    (period,) = found.periods
    assert (found.status, found.predicted_rows, found.labelled_rows, found.notes) == ("ok", 600, 450, ())
    assert found.score == pytest.approx(roc_auc_score(known.churn, known.rated), abs=1e-12)
    assert (period.low < found.score < period.high, found.expected) == (True, trained.challenger)
    assert (period.labelled_share, set(period.drift)) == (
        0.75,
        {"usage", "price", "plan", "channel", "noise"},
    )
    assert max(period.prediction_drift, *period.drift.values()) < 0.15

    # The last probabilities may have been logged between the listing of the log and its job.
    job = monitor(project.spec_file) and project.jobs("monitor")[-1].name
    assert (monitor(project.spec_file).score, project.jobs("monitor")[-1].name) == (found.score, job)

    warning = predict(broken_feed(keyed(300, 2000)))[1]
    named = re.findall(r"'(\w+)' (?:is|has)", warning)
    assert (named[0], sorted(named)) == ("usage", ["channel", "plan", "price", "usage"])
    for _ in range(2):
        code, output, _ = cli("monitor", "--json", *spec)
        assert (code, json.loads(output)["status"], json.loads(output)["columns"]) == (
            0,
            "suspect_inputs",
            named,
        )
    assert inbox.events() == ["retrainer.model.suspect_inputs"]
    assert "Suspect inputs" in found.report.read_text()
