"""The detached process that sees one job through, whatever becomes of the flow that submitted it."""

import shutil
import signal
import traceback
from datetime import UTC, datetime
from pathlib import Path

from retrainer.backends.local.mlflow_store.database import disconnect_before_forks
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.supervision.context import SupervisorContext, TerminatedError
from retrainer.backends.local.supervision.execution import Execution
from retrainer.backends.local.supervision.sweep_scheduler import SweepScheduler
from retrainer.core.errors import TransientError, explain
from retrainer.core.records import DISK_FULL, Failure


def supervise(path: Path) -> None:
    disconnect_before_forks()
    watch = SupervisorContext(JobFolder(path), Layout(path.parents[1]))
    signal.signal(signal.SIGTERM, lambda *_: setattr(watch, "terminated", True))
    try:
        _run(watch)
    except Exception as error:
        _give_up(watch, error)


def _run(watch: SupervisorContext) -> None:
    request = watch.runner.request
    run_id = watch.runner.tracker.start_run(request, watch.folder.path.name)
    watch.update(run_id=run_id)
    if request.sweep:
        SweepScheduler(watch, request.sweep, run_id).run()
    else:
        _command(watch, run_id)
    if request.checkpoints and watch.state.status == "completed":
        shutil.rmtree(watch.layout.checkpoints / request.checkpoints, ignore_errors=True)


def _command(watch: SupervisorContext, run_id: str) -> None:
    runner = watch.runner
    if (slot := watch.await_slot()) is None:
        runner.tracker.finish_run(run_id, "cancelled", {})
        watch.update(status="cancelled", ended=datetime.now(UTC))
        return
    watch.update(status="running", started=datetime.now(UTC))
    ended = watch.see_through(Execution(runner, watch.folder, run_id, slot, {}))
    watch.update(**dict(ended) | {"created": watch.state.created})


def _give_up(watch: SupervisorContext, error: Exception) -> None:
    for execution in watch.running.values():
        execution.kill()
    watch.runner.commands.clear()
    watch.runner.kill_orphans()
    expected = explain(error)
    if watch.layout.is_full():
        failure = DISK_FULL
    else:
        # Anything else would happen again, so it must count toward the cap on failures.
        passing = isinstance(error, TerminatedError) or isinstance(expected, TransientError)
        message = f"its supervisor stopped: {expected.cause if expected else error}".rstrip(".")
        failure = Failure(kind="lost" if passing else "error", message=message)
        traceback.print_exception(error)
    watch.state = watch.state.cut_short(failure)
    watch.update(ended=datetime.now(UTC))
    watch.runner.tracker.close_abandoned(watch.state)
