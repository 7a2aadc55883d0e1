"""What only Azure does with a spec's pipeline."""

import pytest

from tests.training_pipelines import write_pipeline

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]
SPARK = {
    "type": "spark",
    "code": "scale",
    "entry": {"file": "main.py"},
    "conf": {"spark.driver.cores": 1, "spark.driver.memory": "2g", "spark.executor.cores": 2}
    | {"spark.executor.memory": "2g", "spark.executor.instances": 2},
    "resources": {"instance_type": "standard_e4s_v3", "runtime_version": "3.4"},
    "args": "--raw ${{inputs.raw}} --rows ${{inputs.rows}}",
    "inputs": {"raw": "${{parent.inputs.raw}}", "rows": "${{parent.jobs.scale.outputs.rows}}"},
}


def test_a_spark_step_is_sent_as_written_and_a_version_that_a_step_registers_is_no_champion(cloud, azure):
    write_pipeline(
        cloud, {"profile": SPARK}, fields={"inputs": {"raw": {"type": "uri_file"}, "threshold": 50}}
    )

    result = cloud.run()

    (pipeline,) = [each for each in azure.jobs.values() if each.body["jobType"] == "Pipeline"]
    sent = pipeline.body["jobs"]["profile"]
    assert (result.outcome, sent["type"], sent["args"]) == ("promoted", "spark", SPARK["args"])
    assert {name: each["value"] for name, each in sent["inputs"].items()} == {
        "raw": "${{parent.inputs.data}}",
        "rows": "${{parent.jobs.scale.outputs.rows}}",
    }

    (fit,) = [each for each in azure.jobs.values() if each.body.get("displayName") == "fit"]
    versions = azure.assets["models"]["churn"]
    own = versions["1"]["properties"] | {"properties": {}, "tags": {}, "jobName": fit.name}
    versions["2"] = azure.resource("models/churn/versions/2", own)
    assert [each.version for each in cloud.versions()] == [1, 2], "a person registered it afterwards"
    fit.ended += 3600
    assert [each.version for each in cloud.versions()] == [1]
    assert cloud.run("promote.when=always", "train.inputs.threshold=51").model.version == 3
