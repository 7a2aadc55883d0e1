"""What people do to the registry in MLflow's own UI."""

import json

import pytest

from retrainer.core.registry.rollback import follow_alias

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


def test_a_moved_alias_is_a_rollback_and_a_copy_was_made_elsewhere(project, cli):
    project.write_script(threshold=1)
    project.run()
    project.write_script(threshold=0)
    project.run()
    client, spec = project.mlflow, ("--spec", project.spec_file)
    assert follow_alias(project.workspace, "churn") is None

    client.set_registered_model_alias("churn", "champion", "1")
    assert "was moved to version 1" in cli("model", "list", *spec)[2]
    result = project.run()
    assert (result.outcome, result.model.version, project.versions()[-1].lineage.restores) == (
        "unchanged",
        3,
        1,
    )
    client.set_registered_model_alias("churn", "champion", "1")
    assert follow_alias(project.workspace, "churn") is None
    assert str(client.get_registered_model("churn").aliases["champion"]) == "3"

    client.copy_model_version("models:/churn/2", "churn")
    assert "outside retrainer" in cli("model", "list", *spec)[1].splitlines()[-1]
    assert [each.get("source") is None for each in json.loads(cli("model", "list", "--json", *spec)[1])] == [
        False
    ] * 3 + [True]
    assert (follow_alias(project.workspace, "churn"), project.run().outcome) == (None, "unchanged")
