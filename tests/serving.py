"""A spec served in two ways: piece by piece in this process, and whole by the real command."""

import os
import re
import subprocess
import sys
import uuid
from contextlib import suppress

import psutil
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import LogFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.states import Pending

from retrainer.core.workspace.service_secret import stored_secret
from retrainer.core.workspace.state_folder import claim_home, service_folder
from retrainer.deployments.registration import flow_variables, register
from retrainer.deployments.serve.data_watcher import Watcher
from retrainer.deployments.serve.flow_runs import FlowRuns
from retrainer.deployments.serve.reconciler import Reconciler
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.flows.unattended import retrain_unattended
from tests.project import eventually, is_gone, python_path

MARK = "RETRAINER_TEST_MARK"


def all_runs(runs):
    return runs.in_state(*StateType, sort=FlowRunSort.EXPECTED_START_TIME_ASC, limit=200)


def marked(mark):
    """The live processes that descend from one with this mark, detached ones too."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark and not is_gone(process.pid):
                found.append(process)
    return found


def with_word(processes, word):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] * (word in " ".join(process.cmdline()))
    return found


class Deployed:
    """The test calls the service's duties itself, so it decides when they happen."""

    def __init__(self, project, client, monkeypatch):
        self.project, self.client, self._monkeypatch = project, client, monkeypatch
        self.mark = uuid.uuid4().hex
        monkeypatch.setenv(MARK, self.mark)
        monkeypatch.setenv("PYTHONPATH", python_path())
        monkeypatch.setattr("retrainer.deployments.serve.cancellation.IN_FLIGHT_SECONDS", 0)
        claim_home(project.home)
        service_folder(project.home).mkdir(exist_ok=True)
        self.restart()

    def restart(self):
        self.served = ServedSpec(self.project.spec(), self.client, register, None)
        self.runner, self.watcher = Runner(self.served), Watcher(self.served)
        self.recovery = Reconciler(self.served, self.runner)

    def trigger(self, **parameters):
        return self.client.create_flow_run_from_deployment(self.served.deployment.id, parameters=parameters)

    def runs(self):
        return all_runs(self.served.runs)

    def state(self, run):
        return self.client.read_flow_run(run.id).state

    def log_of(self, run):
        return [line.message for line in self.client.read_logs(LogFilter(flow_run_id={"any_": [run.id]}))]

    def carry_out(self, run):
        """In this process, which has its imports already."""
        for name, value in flow_variables(self.served.spec, None).items():
            self._monkeypatch.setenv(name, value)
        assert self.served.runs.move(run, Pending())
        return run_flow(retrain_unattended, flow_run=self.client.read_flow_run(run.id), return_type="state")

    def tend(self):
        """As when the queue has room."""
        self.runner.admit()
        self.recovery.tend()

    def tend_until(self, condition, seconds=120):
        return eventually(lambda: self.tend() or condition(), seconds, pause=0.3)

    def watch_until(self, condition):
        return eventually(lambda: self.watcher.watch() or condition())

    def remove(self):
        self.runner.stop()
        with suppress(ObjectNotFound):
            self.client.delete_deployment(self.served.deployment.id)


class Service:
    """`retrainer serve`, with a Prefect server of its own unless `variables` name one."""

    def __init__(self, projects, *flags, variables=None):
        self.mark, self.output = uuid.uuid4().hex, projects[0].folder / "serve.log"
        self._first = projects[0].home, projects[0].name
        self._words = [*flags, *(f"--spec={project.spec_file}" for project in projects)]
        inherited = {name: value for name, value in os.environ.items() if name != "PREFECT_HOME"}
        self._variables = inherited | {MARK: self.mark, "PYTHONPATH": python_path()} | (variables or {})
        self.start()

    def start(self):
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "retrainer", "serve", "--port=0", *self._words],
                env=self._variables,
                cwd=self.output.parents[1],
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        eventually(lambda: "Serving." in self.said or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.said
        self.links = dict(re.findall(r"(?m)^  (\S+) +(http\S+)", self.said))
        self.api = self.links.get("API")
        self.secret = self._variables.get("PREFECT_API_AUTH_STRING") or stored_secret(*self._first).made

    @property
    def said(self):
        return self.output.read_text()

    def runs(self, name):
        return FlowRuns(
            SyncPrefectClient(self.api, auth_string=self.secret),
            uuid.UUID(self.links[name].rpartition("/")[2]),
        )

    def processes(self):
        return marked(self.mark)

    def kill(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
