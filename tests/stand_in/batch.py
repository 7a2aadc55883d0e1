"""Batch deployments of a pipeline, whose steps run one after another as command jobs."""

import re
import uuid

from tests.stand_in.endpoints import add_deployment
from tests.stand_in.running import Job
from tests.stand_in.web import Reply, UserError, found, route


def _component(workspace, asset):
    name, _, version = asset.split("/")[-3:]
    return found(found(workspace.assets["components"], name), version)["properties"]["componentSpec"]


class Pipeline(Job):
    def _carry_out(self):
        self.started, self.status = self.created, "Running"
        body, places = self.body, {}
        for kind in ("inputs", "outputs"):
            places |= {f"parent.{kind}.{name}": given["uri"] for name, given in body[kind].items()}

        def bound(given):
            return places[re.fullmatch(r"\$\{\{(.*)\}\}", given["value"])[1]]

        # Azure orders them by what each takes from another.
        steps = _component(self.workspace, self.component)["jobs"]
        for key, step in sorted(steps.items(), key=lambda each: "parent.jobs" in str(each[1]["inputs"])):
            component, name, outputs = _component(self.workspace, step["componentId"]), str(uuid.uuid4()), {}
            for each in component["outputs"]:
                default = f"azureml://datastores/workspaceblobstore/paths/azureml/{name}/{each}/"
                given = step.get("outputs", {}).get(each)
                places[f"parent.jobs.{key}.outputs.{each}"] = uri = bound(given) if given else default
                outputs[each] = {"uri": uri, "mode": "Upload"}
            inputs = {
                each: {
                    "jobInputType": component["inputs"][each]["type"],
                    "uri": given.get("uri") or bound(given),
                }
                for each, given in step["inputs"].items()
            }
            command = {key: body[key] for key in ("computeId", "experimentName", "properties")} | {
                "jobType": "Command",
                "command": component["command"],
                "codeId": component["code"],
                "environmentId": component["environment"],
                "environmentVariables": step["environment_variables"],
                "limits": step["limits"],
                "identity": {"identityType": step.get("identity", {}).get("identity_type")},
                "inputs": inputs,
                "outputs": outputs,
            }
            (child := Job(self.workspace, name, command, self)).run()
            if child.status != "Completed":
                self.error = child.error and {
                    "code": "UserError",
                    "message": "Pipeline has failed child jobs.",
                }
                return child.status
        return "Completed"


@route("PUT", "WS/batchEndpoints/{}/deployments/{}")
def put_batch_deployment(workspace, request, name, deployment):
    configuration = request.body["properties"]["deploymentConfiguration"]
    _component(workspace, configuration["componentId"]["assetId"])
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
    pipeline.component = configuration["componentId"]["assetId"]
    pipeline.start()
    return Reply(workspace.resource(f"batchEndpoints/{name}/jobs/{job}", {"status": "Preparing"}), 201)
