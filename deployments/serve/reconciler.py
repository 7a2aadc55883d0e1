"""Tends a deployment's runs, whoever carries them out: the cancelled, the dead and the missed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from prefect.client.schemas.objects import FlowRun
from prefect.states import Crashed, Failed

from retrainer.core.errors import RetrainerError, explained
from retrainer.core.report.notifications import failure_notification
from retrainer.deployments.serve.cancellation import Cancellations
from retrainer.deployments.serve.flow_runs import UNDER_WAY
from retrainer.deployments.serve.liveness import Liveness
from retrainer.deployments.serve.resume_policy import after_crash
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.flows.missed_runs import is_superseded, skipped_state
from retrainer.tasks.runtime.data_arrival import SCHEDULED_TAG

# A pool may have run for months with no service to resume anything.
STALE = timedelta(days=1)


class Reconciler:
    def __init__(self, served: ServedSpec, runner: Runner | None) -> None:
        """`runner` is None where a work pool carries out the runs."""
        self._served, self._runner = served, runner
        self._liveness, self._cancels = Liveness(served, runner), Cancellations(served)
        self._faults: list[RetrainerError] = []

    def tend(self) -> None:
        self._faults.clear()
        try:
            if self._runner:
                self._runner.collect()
            self._tend_unended()
            self._tend_cancelled()
            self._skip_missed()
            if self._runner:
                self._runner.start_next()
        except Exception:
            # While the server is away, silence says nothing about a run.
            self._liveness.keep_only(())
            if self._runner:
                self._runner.give_way()
            raise
        if self._faults:
            raise self._faults[0]

    def _tend_unended(self) -> None:
        runs = self._served.runs
        found = runs.in_state(*UNDER_WAY, "CRASHED")
        stray = self._runner.stray() if self._runner else None
        if stray and stray.state and stray.state.is_cancelling():
            found.append(stray)
        self._liveness.keep_only(found)
        for run in self._out_of_hand(found):
            assert run.state is not None
            if run.state.is_crashed():
                self._resume(run)
            elif run.state.is_cancelling():
                with self._going_on():
                    self._cancels.carry_out(run, dead=bool(self._liveness.why_dead(run)))
            elif (why := self._liveness.why_dead(run)) and runs.is_as_read(run):
                runs.move(run, Crashed(message=why))
                self._resume(run)

    def _tend_cancelled(self) -> None:
        cancelled = {"type": {"any_": ["CANCELLED"]}, "name": {"not_any_": [skipped_state().name]}}
        for run in self._out_of_hand(self._served.runs.in_state(limit=20, state=cancelled)):
            with self._going_on():
                self._cancels.follow_up(run)

    def _skip_missed(self) -> None:
        runs = self._served.runs
        for run in [run for run in runs.due() if SCHEDULED_TAG in run.tags][:-1]:
            if is_superseded(runs.client, run):
                runs.move(run, skipped_state())

    def _resume(self, run: FlowRun) -> None:
        served, runs = self._served, self._served.runs
        history = runs.history(run)
        if not (crash := history[-1]).is_crashed():
            return
        runs.close_tasks(run, Crashed(message=crash.message))
        if datetime.now(UTC) - crash.timestamp > STALE and runs.began_after(crash.timestamp, but=run):
            runs.move(run, Failed(message="It crashed long ago, and others have run since."), force=True)
            return
        state = after_crash(history, served.spec.triggers)
        if state.is_failed():
            served.record(run, "failed", str(state.message))
            served.notify_once(
                failure_notification(served.name, str(state.message), str(crash.id), served.flow_kind.doing),
                run,
            )
        else:
            served.say(f"run {run.name} has crashed. {state.message}")
        runs.move(run, state, force=state.is_failed())

    def _out_of_hand(self, runs: list[FlowRun]) -> list[FlowRun]:
        return [run for run in runs if not (self._runner and self._runner.is_running(run))]

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        """A job that cannot be stopped, as when a login has expired, must not hold up every other run."""
        try:
            with explained():
                yield
        except RetrainerError as error:
            self._faults.append(error)
