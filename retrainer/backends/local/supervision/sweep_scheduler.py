"""Runs a sweep's trials within its limits, and stops those that fall behind under its policy."""

import json
import math
import shutil
import time
from datetime import UTC, datetime

from retrainer.backends.local.compute import take_slot
from retrainer.backends.local.supervision.context import SupervisorContext
from retrainer.backends.local.supervision.execution import Execution
from retrainer.backends.local.sweeps.inherited_trials import inherited_trials
from retrainer.backends.local.sweeps.sampling import Sampler
from retrainer.core.jobs.sweeps.early_termination import stopping_interval
from retrainer.core.jobs.sweeps.mistakes import is_misspelt, sweep_failure
from retrainer.core.records import DISK_FULL, JobState, Status, SweepRequest, Trial
from retrainer.core.records.formatting import counted, describe_inputs
from retrainer.core.records.jobs import best_trial, winner
from retrainer.programs.metrics.table import BAR_VARIABLE
from retrainer.programs.training.catalog.trainers import TRAINERS

# How often the reports of running trials are read.
REPORT_SECONDS = 0.2
# Among so few, refitting each leader at once costs less than validating the last one twice.
_FEW_TRIALS = 3


class SweepScheduler:
    def __init__(self, watch: SupervisorContext, sweep: SweepRequest, run_id: str) -> None:
        self._watch, self._sweep, self._run_id = watch, sweep, run_id
        self._tracker = watch.runner.tracker
        self._began: float | None = None
        # By trial number: its reports, how many of them have passed, and where it was stopped.
        self._curves: dict[int, list[float]] = {}
        self._judged: dict[int, int] = {}
        self._stopped: dict[int, int] = {}
        self._barred: set[int] = set()
        self._next_look = 0.0
        # Only the final leader is then refitted. Under a limit on time, that would come after the limit.
        request = watch.runner.request
        self._refits_last = (
            bool(request.trainer)
            and not TRAINERS[request.trainer].iterative
            and sweep.max_total_trials > _FEW_TRIALS
            and not (sweep.timeout or request.budgeted)
        )

    def run(self) -> None:
        watch, sweep, timed_out = self._watch, self._sweep, False
        draws = self._resume()
        while draws.left > 0 or watch.running:
            timed_out = bool(sweep.timeout and self._began and time.monotonic() - self._began > sweep.timeout)
            if timed_out or watch.is_cancelled() or self._is_futile():
                draws.left = 0
                for execution in watch.running.values():
                    execution.cancel()
            while draws.left > 0 and len(watch.running) < sweep.max_concurrent_trials:
                if (slot := take_slot(watch.layout, watch.runner.request.compute)) is None:
                    break
                self._start(draws, slot)
            watch.pause()
            for number, execution in list(watch.running.items()):
                if ended := watch.finished(execution):
                    del watch.running[number]
                    self._record(number, ended)
            self._apply_policy()
        self._refit_leader()
        self._end(timed_out=timed_out)

    def _refit_leader(self) -> None:
        """Runs the best trial again, to its end, if it saved no model. If that fails, the next best."""
        watch, sweep = self._watch, self._sweep
        while (best := best_trial(watch.state.trials, sweep.goal, needs_model=False)) and best.outdone:
            if (slot := watch.await_slot()) is None:
                return
            number, trials = watch.state.trials.index(best), list(watch.state.trials)
            watch.folder.say(f"Refitting trial {number}, which is the best.")
            folder, drawn = watch.folder.trial(number), sweep.drawn_for(best.inputs)
            # An attempt that was killed while it refitted may have left a part of one.
            shutil.rmtree(folder.outputs / "model", ignore_errors=True)
            ended = watch.see_through(Execution(watch.runner, folder, str(best.run_id), slot, drawn))
            if ended.status == "cancelled":
                self._tracker.finish_run(str(best.run_id), best.status, {})
                return
            seconds = (best.seconds or 0) + (ended.seconds or 0)
            changes = ended.model_dump(include={"status", "has_model"}) | {"failure": ended.failure}
            trials[number] = best.model_copy(update=changes | {"outdone": False, "seconds": seconds})
            watch.update(trials=tuple(trials))

    def _resume(self) -> Sampler:
        watch, sweep = self._watch, self._sweep
        if done := inherited_trials(watch.layout, watch.folder, watch.runner.request.follows):
            watch.update(trials=done, started=datetime.now(UTC))
            watch.folder.say(f"Taking over {counted(len(done), 'finished trial')} from the last attempt.")
        for number, trial in enumerate(done):
            self._tracker.adopt(str(trial.run_id), trial.name, self._run_id)
            self._read_curve(number)
        draws = Sampler(sweep, done)
        if (total := len(done) + draws.left) < sweep.max_total_trials:
            watch.folder.say(f"The search space has {counted(total, 'combination')}, and each runs once.")
        return draws

    def _start(self, draws: Sampler, slot: int) -> None:
        watch, trials = self._watch, self._watch.state.trials
        self._began = self._began or time.monotonic()
        number, drawn = len(trials), draws.take(trials)
        name = f"{watch.folder.path.name}_{number}"
        run_id = self._tracker.start_run(watch.runner.request, name, parent=self._run_id)
        trial = Trial(name=name, inputs=self._sweep.inputs_of(drawn), status="running", run_id=run_id)
        started = watch.state.started or datetime.now(UTC)
        watch.update(status="running", started=started, trials=(*trials, trial))
        bar = self._bar()
        self._barred |= {number} if bar else set()
        watch.running[number] = Execution(watch.runner, watch.folder.trial(number), run_id, slot, drawn, bar)

    def _bar(self) -> dict[str, str]:
        """Tells a bundled trainer the score that it must beat for its model to be wanted."""
        sweep = self._sweep
        best = winner(self._watch.state.trials, sweep) if self._watch.runner.request.bundled else None
        unbeatable = math.inf if sweep.goal == "maximize" else -math.inf
        score = unbeatable if self._refits_last else best.score if best else None
        return {} if score is None else {BAR_VARIABLE: json.dumps([sweep.metric, sweep.goal, score])}

    def _record(self, number: int, ended: JobState) -> None:
        sweep, trials = self._sweep, list(self._watch.state.trials)
        trials[number] = trial = trials[number].model_copy(
            update={
                "status": ended.status,
                "score": ended.metrics.get(sweep.metric) if ended.status == "completed" else None,
                "has_model": ended.has_model,
                "outdone": number in self._barred and ended.status == "completed" and not ended.has_model,
                "failure": ended.failure,
                "seconds": ended.seconds,
                "usage": ended.usage,
                "stopped_at": self._stopped.get(number) if ended.status == "cancelled" else None,
                "logged": ended.logged_instead_of(sweep.metric),
            }
        )
        self._watch.folder.say(f"trial {number} ({describe_inputs(trial.inputs)}) {self._result(trial)}")
        self._watch.update(trials=tuple(trials))
        self._read_curve(number)

    def _result(self, trial: Trial) -> str:
        sweep = self._sweep
        if sweep.policy and trial.stopped_at:
            return f"was stopped by {sweep.policy.type} at interval {trial.stopped_at}"
        if trial.status != "completed":
            return f"failed: {trial.failure.message}" if trial.failure else "was cancelled"
        if trial.score is None:
            return f"logged no finite {sweep.metric}"
        lack = ", but saved no model" if sweep.needs_model and not (trial.has_model or trial.outdone) else ""
        return f"{sweep.metric} {trial.score:.4f}{lack}"

    def _is_futile(self) -> bool:
        """The trials log the primary metric under a slightly different name, so no more are paid for."""
        completed = [trial for trial in self._watch.state.trials if trial.status == "completed"]
        return bool(completed) and all(is_misspelt(self._sweep.metric, each.logged) for each in completed)

    def _apply_policy(self) -> None:
        policy, curves = self._sweep.policy, self._curves
        if policy is None or time.monotonic() < self._next_look:
            return
        running = {n: execution for n, execution in self._watch.running.items() if n not in self._stopped}
        for number in running:
            self._read_curve(number)
        for number, execution in running.items():
            others = [curve for other, curve in curves.items() if other != number]
            judged, self._judged[number] = self._judged.get(number, 0), len(curves[number])
            if interval := stopping_interval(policy, self._sweep.goal, curves[number], others, judged):
                self._stopped[number] = interval
                execution.cancel()
        self._next_look = time.monotonic() + REPORT_SECONDS

    def _read_curve(self, number: int) -> None:
        if self._sweep.policy:
            run_id = str(self._watch.state.trials[number].run_id)
            self._curves[number] = self._tracker.reports(run_id, self._sweep.metric)

    def _end(self, *, timed_out: bool) -> None:
        watch, sweep, trials = self._watch, self._sweep, self._watch.state.trials
        if timed_out:
            watch.folder.say(f"The sweep reached its timeout of {sweep.timeout:g} s.")
        disk_was_full = any(trial.failure == DISK_FULL for trial in trials)
        failure = DISK_FULL if disk_was_full else sweep_failure(trials, sweep, timed_out=timed_out)
        ended: Status = "failed" if failure else "completed"
        status, failure = ("cancelled", None) if watch.is_cancelled() else (ended, failure)
        if best := winner(trials, sweep):
            self._tracker.record_best(self._run_id, sweep.metric, best)
        self._tracker.finish_run(self._run_id, status, {})
        watch.update(status=status, failure=failure, ended=datetime.now(UTC))
