"""Step: make sure that there is something to run jobs on."""

from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_compute
from retrainer.core.records import Compute, Connection
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.ENSURE_COMPUTE, describe_compute)
def ensure_compute(connection: Connection, spec: Spec) -> Compute:
    """Create the spec's compute target if it is missing. A target that exists is never changed.

    Args:
        connection: The result of `connect`.
        spec: The spec.

    Returns:
        The target. Its `notes` say where it differs from the spec.

    Raises:
        RetrainerError: The target cannot be created, or the quota could never fit the job.
    """
    workspace = workspace_of(connection)
    compute = workspace.resources.ensure_compute(spec)
    for note in (*compute.notes, *workspace.beyond_limits(spec, compute)):
        emit(Note(note))
    return compute
