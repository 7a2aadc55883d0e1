"""Online deployments, each a process that runs the uploaded scoring script on the registered model."""

import json
import random
import shutil
import subprocess
from pathlib import Path

from tests.stand_in.collector import Collector
from tests.stand_in.compute import facts_of, reserved_by_endpoints
from tests.stand_in.endpoints import add_deployment
from tests.stand_in.interpreters import variables_in
from tests.stand_in.web import RefusalError, Reply, UserError, found, route


class Host:
    def __init__(self, workspace, folder, body, collector):
        self.collector = collector
        code = workspace.fetch(body["codeConfiguration"]["codeId"], folder / "code")
        workspace.fetch(body["model"], folder / "model/files")
        workspace.tampers(folder)
        self.log = folder / "log"
        variables = (
            variables_in(workspace, body["environmentId"])
            | body.get("environmentVariables", {})
            | (collector.variables if collector else {})
            | {
                "AML_APP_ROOT": str(code),
                "AZUREML_ENTRY_SCRIPT": body["codeConfiguration"]["scoringScript"],
                "AZUREML_MODEL_DIR": str(folder / "model"),
            }
        )
        shutil.copy(Path(__file__).with_name("inference_host.py"), folder)
        words = ["python", "-m", "inference_host", *["real"] * workspace.builds_environments]
        with self.log.open("w") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(words, cwd=folder, env=variables, text=True, **streams)
        self.ready = bool(self._process.stdout.readline())

    def ask(self, body):
        print(body.hex(), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def stop(self):
        self._process.kill()
        self._process.communicate()
        if self.collector:
            self.collector.stop()


@route("PUT", "WS/onlineEndpoints/{}/deployments/{}")
def put_online_deployment(workspace, request, name, deployment):
    endpoint, body = found(workspace.endpoints["online"], name), request.body["properties"]
    if (body["endpointComputeType"] == "Kubernetes") != bool(endpoint.resource["properties"].get("compute")):
        raise UserError(400, "BadRequest", "The deployment is not of its endpoint's type.")
    body.setdefault("scaleSettings", {"scaleType": "Default"})
    defaults = {"maxQueueWait": "PT0S", "requestTimeout": "PT5S", "maxConcurrentRequestsPerInstance": 1}
    body["requestSettings"] = defaults | body.get("requestSettings", {})
    folder = workspace.server.folder / workspace.name / f"{deployment}-{len(workspace.rollout)}"

    def start():
        family = facts_of(body.get("instanceType", ""))[0]
        if family and reserved_by_endpoints(workspace, family) > workspace.cores.get(family, 0):
            return {"code": "OutOfQuota", "message": "Not enough cores are left for this deployment."}
        if earlier := endpoint.hosts.get(deployment):
            earlier.stop()
        collections = body.get("dataCollector", {}).get("collections")
        collector = collections and Collector(workspace, name, deployment, collections)
        endpoint.hosts[deployment] = host = Host(workspace, folder, body, collector)
        return None if host.ready else {"code": "ResourceNotReady", "message": "User container has crashed."}

    return add_deployment(workspace, request, "online", name, deployment, start)


@route("POST", "WS/onlineEndpoints/{}/deployments/{}/getLogs", writes=False)
def get_logs(workspace, request, name, deployment):
    lines = found(found(workspace.endpoints["online"], name).hosts, deployment).log.read_text().splitlines()
    return {"content": "\n".join(lines[-request.body["tail"] :])}


@route("POST", "WS/onlineEndpoints/{}/listKeys", writes=False)
def list_keys(workspace, request, name):
    return {"primaryKey": found(workspace.endpoints["online"], name).key, "secondaryKey": "unused"}


@route("POST", r"/ws\d+/online/{}/score", writes=False)
def score_online(workspace, request, name):
    endpoint = found(workspace.endpoints["online"], name)
    if request.headers["Authorization"] != f"Bearer {endpoint.key}":
        raise RefusalError(401, "key_auth_access_denied")
    shares = endpoint.traffic or {"": 1}
    deployment = (
        request.headers["azureml-model-deployment"] or random.choices([*shares], [*shares.values()])[0]
    )
    status, content = found(endpoint.hosts, deployment).ask(request.body)
    workspace.rollout.append(("ask", deployment))
    # Azure's front passes on a container's refusal as 424.
    return Reply(content.encode(), 200 if status == 200 else 424, {"azureml-model-deployment": deployment})
