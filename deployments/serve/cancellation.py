"""Stops the jobs of a run that a user has cancelled, whether or not its flow is alive to do so."""

import time
from datetime import UTC, datetime, timedelta
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.states import Cancelled

from retrainer.deployments.serve.resume_policy import after_restart
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.tasks.runtime.cancellation import log_stopped_job
from retrainer.tasks.runtime.resume_flow_run import SHUTDOWN_MESSAGE

# A request to create a job may still land after its flow has been killed.
IN_FLIGHT_SECONDS = 2
# A flow may still mark its job as awaited between a cancel and its own end.
_LAST_MARK = timedelta(seconds=10)
# On a cancelled run: the state for which its jobs have been stopped.
_STOPPED_LABEL = "retrainer.jobs-stopped"


class Cancellations:
    def __init__(self, served: ServedSpec) -> None:
        self._served = served
        self._begun: set[UUID] = set()

    def carry_out(self, run: FlowRun, *, dead: bool) -> None:
        """A live flow must be left Cancelling, or its worker would never know to end it."""
        assert run.state is not None
        if dead or run.state.id not in self._begun:
            self._stop_jobs(run, datetime.now(UTC))
            self._begun.add(run.state.id)
        if dead:
            self._served.runs.move(run, Cancelled(message="It was cancelled, and its jobs were stopped."))

    def follow_up(self, run: FlowRun) -> None:
        """For a run that is Cancelled. Prefect cancels one outright if it is waiting to be resumed."""
        served, state = self._served, run.state
        assert state is not None
        if run.labels.get(_STOPPED_LABEL) == str(state.id):
            return
        if not run.run_count:
            served.record(run, "cancelled", "It was cancelled before it began.")
            served.runs.client.update_flow_run_labels(run.id, {_STOPPED_LABEL: str(state.id)})
            return
        if state.message == SHUTDOWN_MESSAGE and not served.runs.history(run)[-2].is_cancelling():
            served.runs.move(run, after_restart())
            return
        self._stop_jobs(run, state.timestamp + _LAST_MARK)
        served.runs.close_tasks(run, Cancelled())
        served.record(run, "cancelled", "It was cancelled, and its jobs were stopped.")
        served.runs.client.update_flow_run_labels(run.id, {_STOPPED_LABEL: str(state.id)})
        served.say(f"run {run.name} was cancelled.")

    def _stop_jobs(self, run: FlowRun, since: datetime) -> None:
        served = self._served
        for pause in (0, IN_FLIGHT_SECONDS):
            time.sleep(pause)
            for name in served.flow_kind.stop_jobs(served.workspace, served.name, run, since):
                served.say(f"job {name} is stopped.")
                log_stopped_job(served.runs.client, run.id, name)
