"""Batch deployments of a pipeline."""

import uuid

from tests.stand_in.endpoints import add_deployment
from tests.stand_in.pipelines import Pipeline, component_of
from tests.stand_in.web import Reply, UserError, found, route


@route("PUT", "WS/batchEndpoints/{}/deployments/{}")
def put_batch_deployment(workspace, request, name, deployment):
    configuration = request.body["properties"]["deploymentConfiguration"]
    component_of(workspace, configuration["componentId"]["assetId"])
    found(workspace.computes, configuration["settings"]["default_compute"])
    return add_deployment(workspace, request, "batch", name, deployment, lambda: None)


@route("POST", r"/ws\d+/batch/{}/jobs")
def invoke(workspace, request, name):
    endpoint, asked = found(workspace.endpoints["batch"], name), request.body["properties"]
    deployment = request.headers["azureml-model-deployment"] or next(iter(endpoint.traffic), "")
    configuration = found(endpoint.deployments, deployment)["properties"]["deploymentConfiguration"]
    job = asked["name"] if workspace.honours_batch_names else str(uuid.uuid4())
    if job in workspace.jobs:
        raise UserError(400, "BadArgument", f"The job {job} exists.")
    body = {
        "jobType": "Pipeline",
        "computeId": f"{workspace.id}/computes/{configuration['settings']['default_compute']}",
        "experimentName": asked["properties"]["experimentName"],
        "inputs": {key: each | {"jobInputType": "uri_folder"} for key, each in asked["inputData"].items()},
        "outputs": {key: each | {"jobOutputType": "uri_folder"} for key, each in asked["outputData"].items()},
        "properties": {},
        "tags": {},
    }
    pipeline = Pipeline(workspace, job, body)
    pipeline.deployed = configuration["componentId"]["assetId"]
    pipeline.start()
    return Reply(workspace.resource(f"batchEndpoints/{name}/jobs/{job}", {"status": "Preparing"}), 201)
