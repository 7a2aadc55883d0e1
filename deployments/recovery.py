"""Tends a deployment's runs, whoever carries them out: the cancelled, the dead and the missed."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.states import Cancelled, Crashed

from retrainer.core.attendance import stop_jobs_of
from retrainer.core.news import of_failure
from retrainer.deployments.registration import HEARTBEAT_SECONDS
from retrainer.deployments.resuming import after_crash, after_restart
from retrainer.deployments.runner import Runner
from retrainer.deployments.runs import UNDER_WAY
from retrainer.deployments.served import Served
from retrainer.flows.cancelling import JOB_LABEL
from retrainer.flows.catching_up import SCHEDULED_TAG, is_superseded, skipped

DEAD_SECONDS: float = 4 * HEARTBEAT_SECONDS
# A worker may have a machine to start and an image to pull.
PENDING_SECONDS = 1800
# The only thing that tells Prefect's own shutdown from a user's cancel.
SHUTDOWN_MESSAGE = "Runner is shutting down."
# A request to create a job may still land after its flow has been killed.
_IN_FLIGHT_SECONDS = 2
# On a cancelled run: the state for which its jobs have been stopped.
_STOPPED_LABEL = "retrainer.jobs-stopped"


@dataclass
class _Pulse:
    """By this process's clock, since another machine's may differ."""

    signs: object
    since: float
    asked: float


class Recovery:
    def __init__(self, served: Served, runner: Runner | None) -> None:
        """`runner` is None where a work pool carries out the runs."""
        self._served, self._runner = served, runner
        self._pulses: dict[UUID, _Pulse] = {}
        self._told_to_stop: set[UUID] = set()

    def tend(self) -> None:
        try:
            self._tend()
        except Exception:
            # While the server is away, silence says nothing about a run.
            self._pulses.clear()
            raise

    def _tend(self) -> None:
        runs, runner = self._served.runs, self._runner
        if runner:
            runner.collect()
        found = runs.in_state(*UNDER_WAY, "CRASHED")
        self._pulses = {run.id: self._pulses[run.id] for run in found if run.id in self._pulses}
        for run in found:
            assert run.state is not None
            if runner and runner.is_running(run):
                continue
            if run.state.is_crashed():
                self._resume(run)
            elif run.state.is_cancelling():
                self._cancel(run)
            elif (
                (why := self._why_dead(run))
                and self._is_as_read(run)
                and runs.move(run, Crashed(message=why))
            ):
                self._resume(run)
        cancelled = {"type": {"any_": ["CANCELLED"]}, "name": {"not_any_": [skipped().name]}}
        for run in runs.in_state(limit=20, state=cancelled):
            if run.run_count:
                self._after_cancel(run)
        missed = [run for run in runs.due() if SCHEDULED_TAG in run.tags]
        for run in missed[:-1]:
            if is_superseded(runs.client, run):
                runs.move(run, skipped())
        if runner:
            runner.start_next()

    def _why_dead(self, run: FlowRun) -> str | None:
        assert run.state is not None
        if self._runner and self._runner.has_claimed(run):
            return "The service that was running it ended without warning."
        now, pulse = time.monotonic(), self._pulses.get(run.id)
        if pulse is None or now - pulse.asked >= DEAD_SECONDS / 8:
            beats = self._served.runs.events("prefect.flow-run.heartbeat", f"prefect.flow-run.{run.id}")
            same = pulse is not None and pulse.signs == (run.state.id, beats)
            pulse = self._pulses[run.id] = _Pulse(
                (run.state.id, beats), pulse.since if pulse and same else now, now
            )
        limit = PENDING_SECONDS if run.state.is_pending() and not self._runner else DEAD_SECONDS
        return f"It has given no sign of life for {limit:g} s." if pulse.asked - pulse.since > limit else None

    def _is_as_read(self, run: FlowRun) -> bool:
        return self._served.runs.client.read_flow_run(run.id).state_id == run.state_id

    def _resume(self, run: FlowRun) -> None:
        served = self._served
        history = served.runs.history(run)
        if not history[-1].is_crashed():
            return
        served.runs.close_tasks(run, Crashed(message=history[-1].message))
        state = after_crash(history, served.spec.triggers)
        if state.is_failed():
            served.tell_once(of_failure(served.name, str(state.message), str(history[-1].id)), run)
        else:
            served.say(f"run {run.name} has crashed. {state.message}")
        served.runs.move(run, state, force=state.is_failed())

    def _cancel(self, run: FlowRun) -> None:
        """Another's flow must be left Cancelling, or its worker would never know to end it."""
        assert run.state is not None
        dead = self._why_dead(run)
        if dead or run.state.id not in self._told_to_stop:
            self._stop_jobs(run, datetime.now(UTC))
            self._told_to_stop.add(run.state.id)
        if dead:
            self._served.runs.move(run, Cancelled(message="It was cancelled, and its jobs were stopped."))

    def _after_cancel(self, run: FlowRun) -> None:
        """Prefect cancels some runs outright, such as one that waits to be resumed."""
        served, state = self._served, run.state
        assert state is not None
        if run.labels.get(_STOPPED_LABEL) == str(state.id) or (self._runner and self._runner.is_running(run)):
            return
        if state.message == SHUTDOWN_MESSAGE and not served.runs.history(run)[-2].is_cancelling():
            served.runs.move(run, after_restart())
            return
        self._stop_jobs(run, state.timestamp)
        served.runs.close_tasks(run, Cancelled())
        served.runs.client.update_flow_run_labels(run.id, {_STOPPED_LABEL: str(state.id)})
        served.say(f"run {run.name} was cancelled.")

    def _stop_jobs(self, run: FlowRun, since: datetime) -> None:
        served, awaited = self._served, run.labels.get(JOB_LABEL)
        jobs, stopped = served.workspace.jobs, []
        for pause in (0, _IN_FLIGHT_SECONDS):
            time.sleep(pause)
            stopped += stop_jobs_of(jobs, served.name, str(run.id), str(awaited or ""), since)
        for name in stopped:
            served.say(f"job {name} is stopped.")
