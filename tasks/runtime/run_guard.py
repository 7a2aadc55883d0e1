"""What surrounds a whole flow run, and what surrounds each task that may start a job."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from retrainer.core.base.events import Note, emit, listening
from retrainer.core.errors import RowsStoppedError, explain
from retrainer.core.records import Connection, NewRows, Run
from retrainer.core.report.links import links_of
from retrainer.core.report.notifications import RETRAINING, failure_notification
from retrainer.core.report.runs import FailedRun, record_failure
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.notify import Notify
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import connection_for, home_beside
from retrainer.tasks.runtime.blocks import workspace_of
from retrainer.tasks.runtime.cancellation import cancel_jobs_on_cancel, is_cancelled
from retrainer.tasks.runtime.flush_task_runs import flush_task_runs
from retrainer.tasks.runtime.hold_workspace import guarded, hold_until_flow_ends
from retrainer.tasks.runtime.pipeline_steps import steps_as_tasks
from retrainer.tasks.runtime.resume_flow_run import record_awaited_job
from retrainer.tasks.runtime.send_notifications import send_notification
from retrainer.tasks.runtime.step import flow_run_url, log_to_prefect, run_id


@contextmanager
def guard_run(spec: Spec) -> Iterator[None]:
    """Extend the tasks' guarantees to the code between them. Use it around the body of a flow.

    Inside the block, an error sends the spec's `failed` notification, and a user's cancel stops the run's
    jobs even between a task's retries.

    Args:
        spec: The spec that the flow runs.
    """
    with (
        notify_on_failure(spec.name, spec.notify),
        _recording_failure(spec),
        flush_task_runs(),
        workspace_of(connection_for(spec)).in_use(),
        cancel_jobs_on_cancel(spec),
    ):
        guarded.add(run := run_id())
        try:
            yield
        finally:
            guarded.discard(run)


@contextmanager
def _recording_failure(spec: Spec) -> Iterator[None]:
    """For the model's history, which lists every run."""
    home = home_beside(spec.file)

    def ended(outcome: Any, reason: str, job: str = "") -> FailedRun:
        return FailedRun(
            outcome=outcome, reason=reason, ended=datetime.now(UTC), flow_run=flow_run_url() or "", job=job
        )

    try:
        yield
    except RowsStoppedError as error:
        failure = ended("stopped", error.cause, error.job or "")
        report = partial(_report_stop, spec, failure, error.found) if error.job and error.found else None
        if file := record_failure(home, spec.name, failure, report).report:
            with listening(log_to_prefect):
                emit(Note(f"The evidence: {links_of(home, spec.name, None).report(file) or file}"))
        raise
    except Exception as error:
        expected = explain(error)
        record_failure(
            home, spec.name, ended("failed", expected.cause if expected else f"{type(error).__name__}.")
        )
        raise
    except (KeyboardInterrupt, TerminationSignal) as error:
        # A run that is ended by a redeploy goes on later.
        if isinstance(error, KeyboardInterrupt) or is_cancelled():
            record_failure(home, spec.name, ended("cancelled", "It was cancelled."))
        raise


def _report_stop(spec: Spec, run: FailedRun, found: NewRows, file: Path) -> None:
    # Imported here because matplotlib is slow to load.
    from retrainer.core.report.stopped import write_stopped_report

    connection = connection_for(spec)
    write_stopped_report(workspace_of(connection).jobs, connection.home, spec, run, found, file)


@contextmanager
def open_run(connection: Connection, spec: Spec, force: bool = False) -> Iterator[tuple[Workspace, Run]]:
    """The workspace and the run, for a task that may start a job, whichever flow it is in."""
    workspace = workspace_of(connection)
    steps = steps_as_tasks(workspace.jobs) if spec.pipeline else nullcontext()
    with workspace.in_use(), cancel_jobs_on_cancel(spec), steps:
        hold_until_flow_ends(workspace)
        yield workspace, Run(run_id(), force, connection.resumption.began, on_wait=record_awaited_job)


@contextmanager
def notify_on_failure(name: str, notify: Notify, doing: str = RETRAINING) -> Iterator[None]:
    """Sends the `failed` notification for an error inside the block, unless a user has cancelled the run."""
    try:
        yield
    except Exception as error:
        if not is_cancelled():
            # A foreign error's text may hold a secret.
            expected = explain(error)
            cause = expected.summary if expected else f"{type(error).__name__}."
            notification = failure_notification(name, cause, f"{run_id()} {flow_run.run_count}", doing)
            with listening(log_to_prefect):
                send_notification(notification, notify, run_id(), flow_run_url())
        raise
