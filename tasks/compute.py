"""Step: make sure that there is something to run jobs on."""

from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_compute
from retrainer.core.records import Compute, Connection
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step


@step("ensure compute", describe_compute)
def ensure_compute(connection: Connection, spec: Spec) -> Compute:
    compute = workspace_of(connection).resources.ensure_compute(spec)
    for note in compute.notes:
        emit(Note(note))
    return compute
