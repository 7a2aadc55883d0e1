"""Carries out a deployment's runs, one at a time, each in a process of its own.

Prefect's runner cancels its runs at a redeploy, starts every missed one, and gives up when its server is
away. Its concurrency limit keeps a dead run's slot for minutes.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.states import Crashed, Pending
from prefect.utilities.urls import url_for

from retrainer.deployments.registration import flow_variables
from retrainer.deployments.serve.resume_policy import after_restart
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.deployments.servers.child_process import ChildProcess
from retrainer.flows.unattended import WORKSPACE_VARIABLE

# A process that outlives its run by this long has hung, and would hold up the next.
_LINGERING = timedelta(seconds=60)
_REST_SECONDS = 10


class Runner:
    def __init__(self, served: ServedSpec) -> None:
        self._served, self._admitted = served, False
        self._rests_until = 0.0
        self._mark = f"(service {served.memory.identity})"
        self._current: tuple[FlowRun, ChildProcess] | None = None
        self._latest: FlowRun | None = None
        self._changing, self._stopped = threading.Lock(), False

    @property
    def has_a_turn(self) -> bool:
        """It has a run going, or may start one."""
        return self._admitted or self._current is not None

    def admit(self) -> None:
        self._admitted = time.monotonic() >= self._rests_until

    def give_way(self) -> None:
        """A deployment that cannot be tended must not keep the others waiting."""
        if self._admitted:
            self._admitted, self._rests_until = False, time.monotonic() + _REST_SECONDS

    def is_running(self, run: FlowRun) -> bool:
        return self._current is not None and self._current[0].id == run.id

    def stray(self) -> FlowRun | None:
        """The last run started, if its deployment has been deleted and so no longer lists it."""
        if self._latest and self._latest.deployment_id != self._served.deployment.id:
            with suppress(ObjectNotFound):
                return self._served.runs.client.read_flow_run(self._latest.id)
        return None

    def has_claimed(self, run: FlowRun) -> bool:
        """A flow ends with its service. So a run that this one claimed, and is not running, is dead."""
        claims = [state for state in self._served.runs.history(run) if state.is_pending()]
        return bool(claims) and self._mark in (claims[-1].message or "")

    def start_next(self) -> None:
        """Starts one run, if it has been admitted."""
        served = self._served
        if not self._admitted:
            return
        try:
            # A run that has begun before may have a job that is being paid for.
            for run in sorted(served.runs.due(), key=lambda run: not run.run_count):
                if self._current or self._stopped:
                    return
                if served.runs.move(run, Pending(message=f"Claimed on {socket.gethostname()} {self._mark}.")):
                    self._launch(run)
        finally:
            self._admitted = False

    def collect(self) -> None:
        """Records the end of a process that could not, and ends one whose run was cancelled or deleted."""
        if (current := self._current) is None:
            return
        (run, process), served = current, self._served
        code = process.exit_code
        try:
            state = served.runs.client.read_flow_run(run.id).state
        except ObjectNotFound:
            state = None
        unwanted = state is None or state.is_cancelling() or state.is_cancelled()
        lingers = state and state.is_final() and datetime.now(UTC) - state.timestamp > _LINGERING
        if (code is None and not unwanted and not lingers) or self._stopped:
            return
        process.kill()
        if state and (state.is_pending() or state.is_running()):
            how = f"was killed by signal {-code}" if code and code < 0 else f"ended early (see {process.log})"
            served.runs.move(run, Crashed(message=f"Its process {how}."))
        elif state and (state.is_completed() or state.is_failed()):
            served.say(f"run {run.name} ended as {state.name}. {state.message or ''}")
        self._current = None

    def stop(self) -> FlowRun | None:
        """Ends the flow and leaves its job. Returns the run that must be put back."""
        with self._changing:
            self._stopped = True
            if self._current is None:
                return None
            self._current[1].kill()
            return self._current[0]

    def put_back(self, run: FlowRun) -> None:
        runs = self._served.runs
        with suppress(ObjectNotFound):
            state = runs.client.read_flow_run(run.id).state
            if state and (state.is_pending() or state.is_running()) and runs.move(run, after_restart()):
                runs.close_tasks(run, Crashed(message="The service has stopped."))
                self._served.say(
                    f"run {run.name} goes on at the next start. Any job of its own is left running: "
                    "see `retrainer job list`."
                )

    def _launch(self, run: FlowRun) -> None:
        served = self._served
        inherited = {key: value for key, value in os.environ.items() if key != WORKSPACE_VARIABLE}
        env = {
            **inherited,
            **get_current_settings().to_environment_variables(exclude_unset=True),
            **flow_variables(served.spec, served.workspace_name),
        }
        with self._changing:
            if not self._stopped:
                argv = ["retrainer.deployments.serve.flow_process", str(run.id), served.flow_kind.flow.name]
                self._current = run, ChildProcess(argv, env, served.log)
                self._latest = run
                served.say(f"run {run.name} {'resumes' if run.run_count else 'starts'}: {url_for(run)}")
