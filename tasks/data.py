"""Step: snapshot the data, split it and check it."""

from datetime import UTC, datetime

from retrainer.core.checks import cache
from retrainer.core.checks.data import check_data
from retrainer.core.checks.preflight import check_against_data
from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_data
from retrainer.core.records import Connection, Dataset
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.resume_state import resumption
from retrainer.tasks.runtime.step import step, this_run


@step("register data", lambda data: f"version {data.version}: {describe_data(data)}")
def register_data(connection: Connection, spec: Spec, force: bool = False) -> Dataset:
    if kept := resumption().data:
        return kept
    workspace = workspace_of(connection)
    versions = workspace.models.versions(spec.name)
    taken = datetime.now(UTC)
    data = workspace.resources.ensure_data(spec, versions[-1] if versions else None, this_run(force=force))
    data = data.model_copy(update={"taken": taken, "warnings": tuple(check_data(spec, data, versions))})
    for note in (*data.warnings, *check_against_data(spec, data)):
        emit(Note(note))
    cache.save_cache(spec)
    return data
