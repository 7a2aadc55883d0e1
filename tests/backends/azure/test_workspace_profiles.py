"""The whole lifecycle, with a sweep and both endpoints, on workspaces that are not the plainest one."""

import pandas as pd
import pytest

from retrainer.flows import score_batch
from tests.endpoints import Client, roll_out
from tests.project import grid
from tests.stand_in.profiles import SCORERS, new_subscription, no_storage_keys, restarting_spot_nodes

pytestmark = [pytest.mark.azure, pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]


@pytest.mark.parametrize("profile", [new_subscription, no_storage_keys, restarting_spot_nodes])
def test_the_lifecycle_passes(cloud, azure, cli, profile):
    profile(azure)
    azure.storage.put(azure.container("lake"), "rows/a.csv", cloud.data_file.read_bytes())
    folder, restarts = "azureml://datastores/lake/paths/rows/", profile is restarting_spot_nodes
    cloud.write_script(
        "log('fit', -abs(threshold)); save(output, threshold)",
        threshold=1,
        data={"path": folder, "target": "churn"},
        compute={"max_instances": 2, "tier": "spot" if restarts else "dedicated"},
        sweep=grid(0, 2),
        deploy={"online": True, "batch": {"compute": SCORERS} if profile is no_storage_keys else True},
    )
    result = cloud.run()
    assert (result.outcome, result.source[-2:], Client(cloud, cli).answer()) == ("promoted", "_0", ["yes"])
    scores, rows = (
        score_batch(cloud.spec_file, folder, cloud.folder / "out.csv"),
        pd.read_csv(cloud.data_file),
    )
    assert list(pd.read_csv(scores.path).prediction == "yes") == list(rows.usage > 0)
    commands = [job for job in azure.jobs.values() if job.body["jobType"] == "Command"]
    assert {(job.status, job.restarts) for job in commands} == {("Completed", int(restarts))}
    # One of them tries the training job's model before any trial.
    assert (len(commands), cloud.run().outcome) == (8, "unchanged")

    # A new deployment has the size of the one before it, though another has become the default.
    (first,) = azure.endpoints["online"]["churn-online"].deployments.values()
    azure.cores |= {"standardDSv2Family": 100, "standardDDSv5Family": 100}
    azure.lists_endpoint_sizes = profile is not new_subscription
    roll_out(cloud, "deploy.online={environment_variables: {CHANGED: '1'}}")
    (second,) = azure.endpoints["online"]["churn-online"].deployments.values()
    size = "Standard_D4ds_v5" if profile is new_subscription else "Standard_DS3_v2"
    assert [each["properties"]["instanceType"] for each in (first, second)] == [size] * 2
    assert first["name"] != second["name"]
