"""Steps: measure the logged predictions, judge them, and raise the alarms that follow."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from retrainer.core.base.events import Note, emit
from retrainer.core.data.sql.snapshot import with_snapshot
from retrainer.core.monitoring.log_and_findings import save_findings
from retrainer.core.monitoring.measurement import measure
from retrainer.core.records import Connection, Decided, Measurement, MonitorResult
from retrainer.core.records.formatting import counted, describe_rival
from retrainer.core.report.history import history_file, write_history
from retrainer.core.report.links import links_of
from retrainer.core.report.notifications import alarm_key, alarm_notification
from retrainer.core.spec import Spec
from retrainer.tasks.runtime.artifacts import publish_health
from retrainer.tasks.runtime.blocks import read_secret
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.send_notifications import send_notification
from retrainer.tasks.runtime.step import flow_run_url, step


@step(
    "measure predictions",
    lambda found: counted(sum(each.predicted_rows for each in found.periods), "prediction"),
)
def measure_predictions(connection: Connection, spec: Spec, force: bool = False) -> Measurement:
    """Remove what has expired from the prediction log, and have a job join the rest with its labels.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        force: Start a new job even if the log and the labels are the same as before.

    Returns:
        The live score, the broken columns and the drift of each period and version.

    Raises:
        UsageError: The spec has no `monitor`, or there is no champion yet.
        JobError: The job failed.
    """
    with open_run(connection, spec, force) as (workspace, run), ExitStack() as stack:
        if spec.monitor and not spec.monitor.labels:
            spec = stack.enter_context(with_snapshot(spec, read_secret))
        return measure(workspace, spec, run)


@step("judge health", lambda result: result.status)
def judge_health(connection: Connection, spec: Spec, measurement: Measurement) -> MonitorResult:
    """Judge each period, send a notification for each episode that has begun, and write the history page.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        measurement: The result of `measure_predictions`.

    Returns:
        The champion's health, with every period and alarm so far.
    """
    # Imported here because pandas is slow to load.
    from retrainer.core.monitoring.assessment import assess

    with open_run(connection, spec) as (workspace, run):
        result = assess(workspace, spec, measurement, history_file(connection.home, spec.name))
        page = links_of(connection.home, spec.name, None).history or flow_run_url()
        # Before they are saved, so that a crash repeats an alarm sooner than it loses one.
        for alarm in (each for each in result.alarms if each.raised == result.ended):
            send_notification(alarm_notification(spec.name, alarm, result), spec.notify, run.id, page)
        save_findings(workspace.store, spec.name, result)
        write_history(workspace, connection.home, spec)
    for note in result.notes:
        emit(Note(note))
    publish_health(spec, result)
    return result


def roll_back_once(
    connection: Connection, spec: Spec, result: MonitorResult, restore: Callable[[str, int | None], Decided]
) -> MonitorResult:
    """Restores a predecessor that is clearly better, and says so. `restore` gets why, and its version."""
    with open_run(connection, spec) as (workspace, run):
        # The evidence says nothing of a version that has been promoted meanwhile.
        if (
            not (better := result.beaten_by)
            or workspace.models.versions(spec.name)[-1].version != result.champion
        ):
            return result
    decided = restore(describe_rival(better), better.version)
    reason = f"{result.reason} It has been rolled back: {decided.message}"
    alarm = next(each for each in reversed(result.alarms) if each.kind == "degraded")
    told = replace(
        alarm_notification(spec.name, alarm, result),
        subject=f"{spec.name} has been rolled back to version {better.version}.",
        message=reason,
        key=f"rollback {decided.version}",
    )
    send_notification(told, spec.notify, run.id, links_of(connection.home, spec.name, None).history)
    return result.model_copy(update={"rolled_back_to": better.version, "reason": reason})


def retrain_once(
    connection: Connection, spec: Spec, result: MonitorResult, start: Callable[[str], str]
) -> MonitorResult:
    """Starts a run for a degradation that has had none. `start` gets a key, and returns the run's id."""
    from retrainer.core.monitoring.alarms import wants_retraining

    if (alarm := wants_retraining(result.alarms, result.periods, result.champion)) is None:
        return result
    done = alarm.model_copy(update={"retraining": start(alarm_key(alarm, result))})
    result = result.model_copy(
        update={"alarms": tuple(done if each is alarm else each for each in result.alarms)}
    )
    with open_run(connection, spec) as (workspace, _):
        save_findings(workspace.store, spec.name, result)
        write_history(workspace, connection.home, spec)
    return result
