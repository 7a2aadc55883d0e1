"""One run of a command, for a job or a trial: set up, watch, stop and collect."""

import shutil
import signal
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from retrainer.backends.local.forkserver.forks import forks_for, why_it_gave_up
from retrainer.backends.local.mlflow_store.tracker import Tracker
from retrainer.backends.local.state.checksums import seal
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import acquire, release
from retrainer.backends.local.supervision import processes
from retrainer.backends.local.supervision.outputs import gather_model, keep_outputs
from retrainer.backends.local.supervision.staging import stage_command
from retrainer.backends.local.supervision.torchrun import process_count, under_torchrun
from retrainer.core.code.model_modules import add_modules, modules_of
from retrainer.core.errors import UsageError
from retrainer.core.jobs.table import JOB_KINDS, saves_model
from retrainer.core.records import DISK_FULL, Failure, JobState, Status
from retrainer.core.records.jobs import JOB_FILE
from retrainer.core.spec.commands import shell_script
from retrainer.core.spec.sections.base import Scalar

GRACE_SECONDS = 5


class Runner:
    """What the executions of one supervisor share."""

    def __init__(self, layout: Layout, job: JobFolder) -> None:
        self.layout, self.request = layout, job.request()
        self.tracker = Tracker(layout)
        self.distributed = bool(self.request.fields.get("distribution"))
        self.forks = forks_for(self.request, job, layout)
        # The process of each command that is running, with when it started.
        self.commands: dict[int, float] = {}
        self._orphans = processes.Orphans()

    def reap_orphans(self) -> None:
        self._orphans.reap({*self.commands, self.tracker.server_pid()})

    def kill_orphans(self) -> None:
        self._orphans.kill({*self.commands, self.tracker.server_pid()}, self.commands.values())

    @cached_property
    def modules(self) -> dict[str, Path]:
        """Those that a script imports, which its model must carry."""
        return modules_of(self.layout.code / self.request.code, self.request.command)


class Execution:
    """Starts the command at once. It owns `slot` until `finished` returns a state."""

    def __init__(
        self,
        runner: Runner,
        folder: JobFolder,
        run_id: str,
        slot: int,
        sampled: Mapping[str, Scalar],
        extra: Mapping[str, str] | None = None,
    ) -> None:
        self._runner, self._folder, self.run_id = runner, folder, run_id
        self._inputs = runner.request.inputs | (
            sweep.inputs_of(sampled) if (sweep := runner.request.sweep) else {}
        )
        self._started = datetime.now(UTC)
        self._sampled, self._extra = sampled, dict(extra or {})
        self._stopping: tuple[Literal["timeout", "cancel"], float] | None = None
        self._locks = (slot, acquire(folder.process_lock))
        self._start()

    def _start(self) -> None:
        runner, folder, request = self._runner, self._folder, self._runner.request
        self._began = time.monotonic()
        ours = request.bundled and runner.forks is not None
        variables = stage_command(runner.layout, request, folder, self._sampled, copy_code=not ours)
        variables |= self._extra
        if JOB_KINDS[request.step].output != "predictions":
            variables |= runner.tracker.variables(
                self.run_id, direct=ours, registers=request.step == JOB_FILE
            )
        if runner.forks:
            self._process = processes.Process(runner.forks.start(folder, variables, self._locks), folder)
        else:
            script = shell_script(request.command)
            if runner.distributed:
                script, needed = under_torchrun(script, process_count(request))
                variables = needed | variables
            self._process = processes.start_shell(script, folder, variables, self._locks)
        runner.commands[self._process.pid] = self._process.started

    def cancel(self) -> None:
        self._stop("cancel")

    def kill(self) -> None:
        self._process.signal(signal.SIGKILL)

    def finished(self) -> JobState | None:
        code, timeout = self._process.poll(), self._runner.request.timeout
        if self._folder.has_long_log:
            # Or what it wrote meanwhile would be lost, and that may be its last words.
            with self._process.paused():
                self._folder.trim_log()
        if code is None:
            if self._runner.distributed:
                # torchrun gives each process a group of its own, so they must be known before it dies.
                self._process.note_descendants()
            if timeout and time.monotonic() - self._began > timeout:
                self._stop("timeout")
            if self._stopping and time.monotonic() > self._stopping[1]:
                self.kill()
            return None
        # A job is over when its command is: what it left in the background goes too.
        self.kill()
        del self._runner.commands[self._process.pid]
        self._runner.kill_orphans()
        if not self._stopping and (reason := why_it_gave_up(self._folder)):
            self._start_again_cold(reason)
            return None
        for lock in self._locks:
            release(lock)
        return self._collect(code)

    def _start_again_cold(self, reason: str) -> None:
        """Later trials then start cold at once."""
        folder, self._runner.forks = self._folder, None
        folder.say(f"Starting again in a fresh process, since {reason}.")
        for written in (folder.work, folder.inputs, folder.outputs):
            shutil.rmtree(written, ignore_errors=True)
        self.run_id = self._runner.tracker.replace_run(self._runner.request, self.run_id)
        self._start()

    def _stop(self, why: Literal["timeout", "cancel"]) -> None:
        if self._stopping is None and self._process.poll() is None:
            self._stopping = why, time.monotonic() + GRACE_SECONDS
            self._process.signal(signal.SIGTERM)

    def _collect(self, code: int) -> JobState:
        runner, folder = self._runner, self._folder
        status, failure = self._verdict(code)
        shutil.rmtree(folder.inputs, ignore_errors=True)
        has_model = False
        try:
            if status == "completed" and saves_model(runner.request.step):
                logged = (
                    list if runner.request.bundled else partial(runner.tracker.logged_models, self.run_id)
                )
                has_model = gather_model(folder, logged)
            if has_model and not runner.request.bundled and runner.modules:
                add_modules(folder.outputs / "model", runner.modules)
            keep_outputs(folder)
            for kept in filter(Path.is_dir, (folder.outputs / "model", folder.outputs / "predictions")):
                if status == "completed" and any(kept.iterdir()):
                    seal(runner.layout, kept)
        except UsageError as error:
            has_model, status = False, "failed"
            failure = Failure(kind="error", message=f"its model was refused. {error.summary.rstrip('.')}")
        except OSError as error:
            if runner.layout.is_full():
                raise
            # Something that the command left behind, which another attempt would leave again.
            detail = error.args[0][0][2] if isinstance(error, shutil.Error) else error
            if status == "completed":
                status, failure = (
                    "failed",
                    Failure(kind="error", message=f"its outputs cannot be read: {detail}"),
                )
        return JobState(
            status=status,
            created=self._started,
            started=self._started,
            ended=datetime.now(UTC),
            run_id=self.run_id,
            metrics=runner.tracker.finish_run(self.run_id, status, self._inputs),
            has_model=has_model,
            failure=failure,
        )

    def _verdict(self, code: int) -> tuple[Status, Failure | None]:
        if self._stopping and self._stopping[0] == "cancel":
            return "cancelled", None
        if self._stopping:
            message = f"it was stopped at its timeout of {self._runner.request.timeout:g} s"
            return "failed", Failure(kind="timeout", message=message)
        if code == 0:
            return "completed", None
        if self._runner.layout.is_full() or self._log_ends_with_full_disk():
            return "failed", DISK_FULL
        if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
            return "failed", Failure(
                kind="error", message="it was killed, perhaps for lack of memory", out_of_memory=True
            )
        ending = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        return "failed", Failure(kind="error", message=f"its command {ending}")

    def _log_ends_with_full_disk(self) -> bool:
        with self._folder.log.open("rb") as log:
            log.seek(max(0, self._folder.log.stat().st_size - 500))
            return b"No space left on device" in log.read()
