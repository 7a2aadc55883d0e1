"""Step: check the spec and open the workspace."""

from retrainer.core.checks.preflight import check_spec
from retrainer.core.checks.spec_names import claim_name, name_clash
from retrainer.core.data.pinned_files import SettledFiles, pin_files
from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_connection
from retrainer.core.records import Connection
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.core.system.state_dir import connection_for
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.resume_flow_run import start_or_resume
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.CONNECT, describe_connection)
def connect(spec: Spec, settled: SettledFiles | None = None) -> Connection:
    """Check the spec, log in, and make the workspace ready. Nothing is paid for.

    Args:
        spec: The spec, from `load_spec`.
        settled: The data files that `serve` saw settle. Leave it out in a flow of your own.

    Returns:
        The connection that every other task takes. In a resumed run it also holds what the run keeps.

    Raises:
        UsageError: A file or column is missing, an input is unknown, or the run could exceed its budget.
        RetrainerError: The workspace cannot be reached or refuses the login.
    """
    check_spec(spec, pin_files(spec, settled))
    connection = workspace_of(connection_for(spec)).connect(spec)
    if clash := name_clash(spec):
        emit(Note(clash))
    claim_name(spec)
    return connection.model_copy(update={"resumption": start_or_resume(spec)})


@step(LifecycleStep.CONNECT, describe_connection)
def connect_without_data(spec: Spec) -> Connection:
    """For a flow that trains nothing, and so can do without the training data."""
    return workspace_of(connection_for(spec)).connect(spec)
