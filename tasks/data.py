"""Step: snapshot the data and split it."""

from retrainer.core.preflight import check_against_data
from retrainer.core.progress import Note, announce
from retrainer.core.records import Connection, Dataset
from retrainer.core.spec import Spec
from retrainer.core.wording import describe_data
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.step import step, this_run


@step("register data", lambda data: f"version {data.version}: {describe_data(data)}")
def register_data(connection: Connection, spec: Spec) -> Dataset:
    workspace = workspace_of(connection)
    champion = next(reversed(workspace.models.versions(spec.name)), None)
    data = workspace.resources.ensure_data(spec, champion, this_run())
    for note in (*data.notes, *check_against_data(spec, data)):
        announce(Note(note))
    return data
