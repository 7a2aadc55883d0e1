"""Runs a job from what was uploaded, as a process on this machine."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import isodate
import psutil

from tests.project import eventually, is_gone
from tests.stand_in.access import data_error
from tests.stand_in.credential import token
from tests.stand_in.interpreters import variables_in
from tests.stand_in.sampling import points_of


def _wait_until_left(folder):
    """The shell's children, and a warm fork, outlive it by a moment in which they may still write there."""
    inside = [
        each for each in psutil.process_iter(["cwd"]) if Path(each.info["cwd"] or "/").is_relative_to(folder)
    ]
    eventually(lambda: all(is_gone(each.pid) for each in inside), 30)


class Job:
    # For a batch endpoint's job: the component of its deployment.
    deployed = None

    def __init__(self, workspace, name, body, parent=None, drawn=None):
        self.workspace, self.name, self.body, self.parent, self.drawn = (
            workspace,
            name,
            body,
            parent,
            drawn or {},
        )
        self.status, self.cancelled, self.error, self.processes = "Starting", False, None, []
        self.created, self.started, self.ended = time.time(), None, None
        self.compute = body.get("computeId", "").rpartition("/")[2]
        self.tags = {"hyperparameters": json.dumps(drawn)} if drawn else dict(body.get("tags", {}))
        if space := body.get("searchSpace"):
            self.tags["_aml_system_generator_config"] = json.dumps({"parameter_space": space})
        self.restarts = 0
        self.metrics, self.params = {}, {key: str(value) for key, value in self.drawn.items()}
        self.reports = []
        self.artifacts = f"ExperimentRun/dcid.{name}"
        self.thread = threading.Thread(target=self.run, daemon=True)
        with workspace.lock:
            workspace.jobs[name] = self

    def start(self):
        self.thread.start()

    @property
    def is_spot(self):
        target = self.workspace.computes.get(self.compute, {}).get("properties", {}).get("properties", {})
        tier = (self.parent or self).body.get("queueSettings", {}).get("jobTier")
        return target.get("vmPriority") == "LowPriority" or tier == "Spot"

    def history(self):
        """The job as run history has it."""
        moments = {"createdUtc": self.created, "startTimeUtc": self.started, "endTimeUtc": self.ended}
        times = {key: at and datetime.fromtimestamp(at, UTC).isoformat() for key, at in moments.items()}
        error = self.error and {"error": self.error}
        reused = {key: each for key, each in self.body["properties"].items() if key == "azureml.reusedrunid"}
        own = {"displayName": self.body.get("displayName"), "properties": reused}
        return (
            {"runId": self.name, "rootRunId": self.root.name, "status": self.status, "error": error}
            | own
            | times
        )

    @property
    def root(self):
        return self.parent.root if self.parent else self

    def resource(self):
        moments = (
            {"StartTimeUtc": self.started, "EndTimeUtc": self.ended} if self.workspace.lists_times else {}
        )
        times = {
            key: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}" for key, at in moments.items() if at
        }
        default = {
            "jobOutputType": "uri_folder",
            "uri": f"azureml://datastores/workspaceartifactstore/{self.artifacts}",
        }
        properties = self.body | {
            "status": self.status,
            "tags": self.tags,
            "properties": self.body["properties"] | times | {"_azureml.ComputeTargetType": "amlctrain"},
            "outputs": self.body.get("outputs", {}) | {"default": default},
            "services": {
                "Studio": {
                    "jobServiceType": "Studio",
                    "endpoint": f"{self.workspace.url}/runs/{self.name}?wsid=w",
                }
            },
        }
        created = {"createdAt": datetime.fromtimestamp(self.created, UTC).isoformat()}
        return self.workspace.resource(f"jobs/{self.name}", properties) | {"systemData": created}

    def run(self):
        try:
            status = self._carry_out()
        except Exception:
            self.workspace.bugs.append(traceback.format_exc())
            status = "Failed"
        with self.workspace.lock:
            self.ended, self.status = self._now(), status

    def _carry_out(self):
        # Other types are only recorded.
        ways = {"Sweep": self._sweep, "Command": self._command}
        return ways.get(self.body["jobType"], lambda: "Completed")()

    def _now(self):
        return (
            self.started + (time.time() - self.started) * self.workspace.hurry
            if self.started
            else time.time()
        )

    def _is_over(self):
        """Azure ends a job at its limit as it ends one that a person cancels."""
        limit = isodate.parse_duration(self.body.get("limits", {}).get("timeout", "P60D")).total_seconds()
        # As the SDK's source says that the service does.
        limit = limit if limit >= 60 else 60 * 86400
        late = self.started and self._now() - self.started > limit
        return self.cancelled or late or (self.parent and self.parent._is_over())

    def _sweep(self):
        body, limits = self.body, self.body["limits"]
        self.started, self.status = self.created, "Running"
        trial = {
            key: body[key]
            for key in ("computeId", "identity", "inputs", "outputs", "experimentName", "properties")
            if key in body
        }
        trial |= body["trial"] | {
            "jobType": "Command",
            "limits": {"timeout": limits.get("trialTimeout", "P60D")},
        }

        def run_trial(number, drawn):
            if not self._is_over():
                (child := Job(self.workspace, f"{self.name}_{number}", trial, self, drawn)).run()
                return child.status
            return "Canceled"

        points = itertools.islice(
            points_of(body["searchSpace"], body["samplingAlgorithm"]), limits["maxTotalTrials"]
        )
        with ThreadPoolExecutor(min(2, limits.get("maxConcurrentTrials", 2))) as pool:
            statuses = list(pool.map(run_trial, itertools.count(), points))
        return "Canceled" if self._is_over() else "Failed" if set(statuses) == {"Failed"} else "Completed"

    def _command(self):
        workspace, storage = self.workspace, self.workspace.storage
        artifacts = workspace.container("workspaceartifactstore")
        folder, code = workspace.server.folder / workspace.name / self.name, None
        self._enter("Preparing")
        while code is None:
            self._enter("Queued")
            while not self._has_node():
                if self._is_over():
                    return "Canceled"
                time.sleep(0.02)
            command, variables = self._set_up(folder)
            self.started = self.started or time.time()
            self._enter("Running")
            if error := data_error(self):
                self.error = error
                return "Failed"
            if workspace.doomed:
                self.error, log, text = workspace.doomed.pop(0)
                storage.put(artifacts, f"{self.artifacts}/{log}", text.encode())
                time.sleep(1)
                return "Failed"
            code, stopped, preempted = self._attempt(folder, command, variables)
            restarts = preempted and workspace.restarts_in_place and not stopped
            if not preempted:
                self._enter("Finalizing")
            if restarts or not preempted:
                storage.put_folder(artifacts, self._attempts_folder("outputs"), folder / "wd/outputs")
            for name, output in self.body.get("outputs", {}).items():
                # A node that is taken back uploads nothing, but what it wrote to a mount is there.
                if not preempted or output["mode"] == "ReadWriteMount":
                    storage.put_folder(*self._place_of(name, output), folder / "outputs" / name)
            text = (folder / "log0").read_bytes()
            shutil.rmtree(folder)
            if restarts:
                code, self.restarts = None, self.restarts + 1
        if preempted:
            self.error = {"code": "UserError", "message": "PreemptionError: the node was preempted."}
        elif code and not stopped:
            message = f"Execution failed. User process 'bash' exited with status code {code}. "
            self.error = {
                "code": "UserError",
                "message": f"{message}Please check log file for details. Error: {text[-200:]}",
            }
        return "Canceled" if stopped else "Failed" if code or preempted else "Completed"

    def _attempt(self, folder, command, variables):
        """Its exit code, and whether it was stopped or preempted."""
        workspace, ranks = self.workspace, self._ranks(variables)
        name = "std_log.txt" if len(ranks) == 1 else "std_log_process_0.txt"
        self.processes = []
        for rank, own in enumerate(ranks):
            with (folder / f"log{rank}").open("wb") as log:
                streams = {"stdout": log, "stderr": log, "start_new_session": True}
                self.processes.append(
                    subprocess.Popen(["bash", "-c", command], cwd=folder / "wd", env=own, **streams)
                )
        sent, code = b"", None
        while code is None:
            time.sleep(0.05)
            stopped, preempted = self._is_over(), workspace.preempts(self, folder)
            codes = [process.poll() for process in self.processes]
            if stopped or preempted or any(codes) or None not in codes:
                self._kill()
                code = next(filter(None, [*codes, *(each.wait() for each in self.processes)]), 0)
                if stopped or preempted:
                    _wait_until_left(folder)
            if (text := (folder / "log0").read_bytes()) != sent:
                path = f"{self._attempts_folder('user_logs')}/{name}"
                workspace.storage.put(workspace.container("workspaceartifactstore"), path, sent := text)
        return code, stopped, preempted

    def _attempts_folder(self, name):
        return f"{self.artifacts}/{name}" + (f"/retry_{self.restarts:03}" if self.restarts else "")

    def _enter(self, status):
        self.status = "CancelRequested" if self.cancelled else status
        while status in self.workspace.held_in and not self._is_over():
            time.sleep(0.02)

    def uri_of(self, name, output):
        return output.get("uri", f"azureml://datastores/workspaceblobstore/paths/azureml/{self.name}/{name}/")

    def _place_of(self, name, output):
        return self.workspace.locate(self.uri_of(name, output))

    def _ranks(self, variables):
        """The variables of each process. Only a PyTorch distribution gets more than one."""
        distribution = self.body.get("distribution", {})
        if distribution.get("distributionType") != "PyTorch":
            return [variables]
        each = distribution.get("processCountPerInstance", 1)
        size = each * self.body["resources"]["instanceCount"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1], "WORLD_SIZE": size}
        ranks = [shared | {"RANK": n, "LOCAL_RANK": n % each, "NODE_RANK": n // each} for n in range(size)]
        variables = variables | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        return [variables | {key: str(value) for key, value in rank.items()} for rank in ranks]

    def _kill(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def _has_node(self):
        target = self.workspace.computes.get(self.compute, {}).get("properties", {}).get("properties", {})
        return not self.workspace.no_nodes and target.get("state", "Running") == "Running"

    def _set_up(self, folder):
        workspace, storage, body = self.workspace, self.workspace.storage, self.body
        (folder / "wd/outputs").mkdir(parents=True)
        if "/codes/" in body.get("codeId", ""):
            workspace.fetch(body["codeId"], folder / "wd")
        values = {"name": self.name} | {f"search_space.{name}": value for name, value in self.drawn.items()}
        for name, given in body.get("inputs", {}).items():
            place = folder / "inputs" / name
            if given["jobInputType"] == "uri_folder" or (
                given["jobInputType"] == "mlflow_model" and "/paths/" in given["uri"]
            ):
                storage.get_folder(*workspace.locate(given["uri"]), place)
            elif given["jobInputType"] == "mlflow_model":
                workspace.fetch(given["uri"], place)
            elif given["jobInputType"] == "uri_file":
                container, path = workspace.locate(given["uri"])
                place.mkdir(parents=True)
                (place := place / Path(path).name).write_bytes(storage.get(container, path))
            values[f"inputs.{name}"] = given.get("value", place)
        for name, output in body.get("outputs", {}).items():
            (place := folder / "outputs" / name).mkdir(parents=True)
            if output.get("mode") == "ReadWriteMount":
                storage.get_folder(*self._place_of(name, output), place)
            values[f"outputs.{name}"] = place
        variables = variables_in(workspace, body.get("environmentId")) | {
            "AZUREML_CURRENT_CLOUD": "AzureCloud",
            "MLFLOW_TRACKING_URI": workspace.tracking_uri,
            "MLFLOW_TRACKING_TOKEN": token(86400),
            "MLFLOW_EXPERIMENT_ID": body["experimentName"],
            **dict.fromkeys(("MLFLOW_RUN_ID", "AZUREML_RUN_ID"), self.name),
            **dict.fromkeys(("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), str(workspace.server.certificate)),
            **{f"AZUREML_SWEEP_{name}": str(value) for name, value in self.drawn.items()},
            **body.get("environmentVariables", {}),
        }
        # Pasted in with no quoting.
        return re.sub(r"\$\{\{(.*?)\}\}", lambda match: str(values[match[1]]), body["command"]), variables
