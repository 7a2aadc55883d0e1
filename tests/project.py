"""A user's folder, with data and a spec, and ways to run retrainer on it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from retrainer.backends import open_workspace
from retrainer.backends.local.endpoints import server
from retrainer.backends.local.endpoints.state import EndpointFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.records import Connection
from retrainer.core.spec import load_spec

# On the path of the commands that tests start, for the stand-in's credential.
ROOT = Path(__file__).parents[1]
# For a test of `anywhere` whose path on Azure differs little, and which other tests cover in parts.
azure_in_soak = pytest.mark.parametrize(
    "anywhere", ["local", pytest.param("azure", marks=[pytest.mark.azure, pytest.mark.soak])], indirect=True
)
# Saves an MLflow model without importing MLflow, which would be most of a test's time. The model says
# "yes" where `usage` is above a threshold, so the best threshold is 0.
RULE_SCRIPT = """
import os, pathlib, sys, time, urllib.request, json

def log(name, value):
    body = {"run_id": os.environ["MLFLOW_RUN_ID"], "key": name, "value": value, "timestamp": 1}
    token = os.environ["MLFLOW_TRACKING_TOKEN"]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    server = os.environ["MLFLOW_TRACKING_URI"].replace("azureml:", "https:").partition("?")[0]
    url = server + "/api/2.0/mlflow/runs/log-metric"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))

def save(folder, threshold):
    folder = pathlib.Path(folder)
    (folder / "code").mkdir(parents=True)
    (folder / "MLmodel").write_text("flavors: {python_function: {loader_module: rule, code: code}}")
    (folder / "code/rule.py").write_text(
        "class Rule:\\n"
        "    def predict(self, rows):\\n"
        f"        return (rows['usage'] > {threshold}).map({{True: 'yes', False: 'no'}})\\n"
        "def _load_pyfunc(path): return Rule()\\n"
    )

def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.05)

data, output, threshold = sys.argv[1], sys.argv[2], float(sys.argv[3])
is_trial = "AZUREML_SWEEP_threshold" in os.environ
"""
RULE_COMMAND = "python train.py ${{inputs.data}} ${{outputs.model}} ${{inputs.threshold}}"


def customers(rows=300, seed=0):
    random = np.random.default_rng(seed)
    usage = random.normal(size=rows).round(4)
    return pd.DataFrame(
        {
            "usage": usage,
            "visits": random.integers(0, 30, rows),
            "plan": random.choice(["basic", "plus", "pro"], rows),
            "churn": np.where(usage + random.normal(scale=0.3, size=rows) > 0, "yes", "no"),
        }
    )


def grid(*thresholds, **limits):
    """A sweep for RULE_SCRIPT."""
    space = {"threshold": {"type": "choice", "values": thresholds}}
    objective = {"primary_metric": "fit", "goal": "maximize"}
    return {"sampling_algorithm": "grid", "search_space": space, "objective": objective, "limits": limits}


def task_runs(state):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId

    with get_client(sync_client=True) as client:
        only = FlowRunFilter(id=FlowRunFilterId(any_=[state.state_details.flow_run_id]))
        return {run.name.rpartition("-")[0]: run for run in client.read_task_runs(flow_run_filter=only)}


def server_variables():
    from prefect.settings import get_current_settings

    api = get_current_settings().api
    return {"PREFECT_API_URL": api.url, "PREFECT_API_AUTH_STRING": api.auth_string.get_secret_value()}


def python_path():
    return os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT)])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return value


def need(available, what):
    """Skips on a machine that lacks something. CI must have it."""
    if not available:
        assert not os.environ.get("CI"), f"CI needs {what}"
        pytest.skip(f"needs {what}")


class Project:
    def __init__(self, folder, kind="local", name="churn"):
        self.kind, self.name = kind, name
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.home = folder, folder / ".retrainer"
        self.spec_file, self.data_file = folder / "retrainer.yaml", folder / "data.csv"
        self._processes = []
        self.write_data(customers())
        self.write_spec()

    @property
    def workspace(self):
        return open_workspace(Connection(workspace=self.kind, home=self.home))

    @property
    def mlflow(self):
        from mlflow import MlflowClient

        uri = f"sqlite:///{self.home / 'mlflow.db'}"
        return MlflowClient(uri, uri)

    def write_data(self, frame):
        frame.to_csv(self.data_file, index=False)

    def write_spec(self, **sections):
        spec = {"name": self.name, "data": {"path": "data.csv", "target": "churn"}, **sections}
        spec |= {} if self.kind == "local" else {"workspace": self.kind}
        self.spec_file.write_text(json.dumps(spec, indent=2))

    def write_script(self, body="save(output, threshold)", *, threshold=0, **sections):
        """A spec that runs `body` after RULE_SCRIPT."""
        (self.folder / "src").mkdir(exist_ok=True)
        (self.folder / "src/train.py").write_text(RULE_SCRIPT + textwrap.dedent(body))
        train = {"code": "src", "command": RULE_COMMAND, "inputs": {"threshold": threshold}}
        self.write_spec(train=train, **sections)

    def write_held_script(self, **sections):
        """A script that notes each start, then waits to be let go. Returns its process ids, and the latch."""
        starts, go = self.folder / "starts", self.folder / "go"
        self.write_script(
            f"""
            with open({str(starts)!r}, "a") as file:
                print(os.getpid(), file=file)
            wait_for({str(go)!r})
            log("fit", -abs(threshold))
            save(output, threshold)
            """,
            **sections,
        )
        starts.touch()
        return lambda: [int(pid) for pid in starts.read_text().split()], go

    def change_spec(self, **sections):
        """By rename, since a service may read it at any moment."""
        draft = self.spec_file.with_suffix(".draft")
        draft.write_text(json.dumps(json.loads(self.spec_file.read_text()) | sections))
        draft.replace(self.spec_file)

    def spec(self, *overrides):
        return load_spec(self.spec_file, overrides)

    def run(self, *overrides, force=False):
        from retrainer.flows import retrain

        return retrain(self.spec_file, list(overrides), force)

    def start(self, *words):
        """The real command in a process of its own, on the tests' Prefect server."""
        process = subprocess.Popen(
            [sys.executable, "-m", "retrainer", *words],
            cwd=self.folder,
            env=os.environ | server_variables() | {"PYTHONPATH": python_path()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def jobs(self, step=None):
        return [job for job in self.workspace.jobs.list(self.name) if step in (None, job.step)]

    def versions(self):
        return self.workspace.models.versions(self.name)

    def runs(self):
        return self.mlflow.search_runs([self.mlflow.get_experiment_by_name("churn").experiment_id])

    def kill_processes(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def stop(self):
        self.kill_processes()
        for folder in self.home.glob("endpoints/online/*"):
            server.stop(EndpointFolder(Layout(self.home), "online", folder.name))
        for job in self.workspace.jobs.list():
            self.workspace.jobs.cancel(job.name)
