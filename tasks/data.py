"""Step: snapshot the data, split it and check it."""

from dataclasses import replace
from datetime import UTC, datetime

from retrainer.core.checks import cache
from retrainer.core.checks.data import check_data
from retrainer.core.checks.preflight import check_against_data
from retrainer.core.data.pinned_files import SettledFiles, pin_files
from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_data
from retrainer.core.records import Connection, Dataset
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.REGISTER_DATA, lambda data: f"version {data.version}: {describe_data(data)}")
def register_data(
    connection: Connection, spec: Spec, force: bool = False, settled: SettledFiles | None = None
) -> Dataset:
    """Snapshot the data, split it into a training part and a holdout, and check it.

    Files that arrive while this task runs are left for the next run. A resumed run keeps the data that its
    training job was given.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        force: For data in Azure, try again although the job that prepares it has failed three times.
        settled: The data files that `serve` saw settle. Leave it out in a flow of your own.

    Returns:
        The data's version, its row counts and its warnings. The rows stay in the workspace.

    Raises:
        UsageError: The data cannot be read, or one of `data.checks` stops the run.
    """
    if kept := connection.resumption.data:
        return kept
    with open_run(connection, spec, force) as (workspace, run):
        versions = workspace.models.versions(spec.name)
        taken, run = datetime.now(UTC), replace(run, pinned=pin_files(spec, settled))
        data = workspace.resources.ensure_data(spec, versions[-1] if versions else None, run)
    data = data.model_copy(update={"taken": taken, "warnings": tuple(check_data(spec, data, versions))})
    for note in (*data.warnings, *check_against_data(spec, data)):
        emit(Note(note))
    cache.save_cache(spec)
    return data
