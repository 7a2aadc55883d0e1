"""Step: snapshot the data, split it and check it."""

from dataclasses import replace

from retrainer.core.checks import cache
from retrainer.core.data.pinned_files import SettledFiles, pin_files
from retrainer.core.data.sql.snapshot import with_snapshot
from retrainer.core.formatting import describe_data, signed
from retrainer.core.lifecycle import prepare_and_check
from retrainer.core.monitoring.measurement import has_degraded_alarm
from retrainer.core.new_rows.job_tags import Acceptance, claim_degraded_notification
from retrainer.core.notifications import degraded_notification
from retrainer.core.records import Connection, Dataset, NewRows
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.blocks import read_secret
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.send_notifications import send_notification
from retrainer.tasks.runtime.step import flow_run_url, step


@step(LifecycleStep.REGISTER_DATA, lambda data: f"version {data.version}: {describe_data(data)}")
def register_data(
    connection: Connection,
    spec: Spec,
    force: bool = False,
    settled: SettledFiles | None = None,
    accept_rows: str = "",
    by: str = "",
    reason: str = "",
) -> Dataset:
    """Snapshot the data, split it into a training part and a holdout, and check it.

    The champion predicts the rows that are new since its data, in a check job. If it has degraded, this task
    sends the `degraded` notification. Files that arrive while this task runs are left for the next run. A
    resumed run keeps the data that its training job was given.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        force: Try again although the job that prepares or checks the data has failed three times.
        settled: The data files that `serve` saw settle. Leave it out in a flow of your own.
        accept_rows: The name of a check job whose new rows a person accepts as right.
        by: Who accepts them. The default is the name of this process's user.
        reason: Why, for the record.

    Returns:
        The data's version, its row counts and its warnings. The rows stay in the workspace.

    Raises:
        UsageError: The data cannot be read, or one of `data.checks` stops the run.
        TransientError: The database of `data.sql` cannot be reached, or broke off the query.
    """
    if kept := connection.resumption.data:
        return kept
    with open_run(connection, spec, force) as (workspace, run), with_snapshot(spec, read_secret) as taken:

        def notify_if_degraded(found: NewRows) -> None:
            if not found.notice or has_degraded_alarm(workspace, spec):
                return
            if claim_degraded_notification(workspace.jobs, found.job, run):
                send_notification(
                    degraded_notification(spec.name, found), spec.notify, run.id, flow_run_url()
                )

        pinned = replace(run, pinned=pin_files(spec, settled))
        accepted = Acceptance(accept_rows.strip(), signed(by, reason)) if accept_rows.strip() else None
        data = prepare_and_check(workspace, taken, pinned, accepted, notify_if_degraded)
    cache.save_cache(spec)
    return data
