"""Step: carry out a person's decision on a challenger or on the champion."""

from retrainer.core.errors import UsageError
from retrainer.core.records import Action, Connection, Decided
from retrainer.core.registry.approval import approve, reject
from retrainer.core.registry.rollback import roll_back
from retrainer.core.report.history import write_history
from retrainer.core.spec import Spec
from retrainer.tasks.runtime.artifacts import publish_decision
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.send_notifications import announce_champion
from retrainer.tasks.runtime.step import step


@step("decision", lambda decided: decided.message)
def carry_out(
    connection: Connection, spec: Spec, action: Action, by: str, reason: str, challenger: str, to: int | None
) -> Decided:
    """Changes the registry and the pages, and no endpoint."""
    if (to and action != "roll back") or (challenger and action == "roll back"):
        raise UsageError(
            "A challenger is for approving or rejecting, and a version for rolling back.", "Leave it out."
        )
    with open_run(connection, spec) as (workspace, run):
        if action == "roll back":
            decided = roll_back(workspace, spec.name, to, by, reason, run.id)
        else:
            decided = (approve if action == "approve" else reject)(
                workspace, spec.name, challenger, by, reason
            )
        if action == "approve":
            announce_champion(workspace, spec, run, decided.message)
        write_history(workspace, connection.home, spec)
    publish_decision(spec, decided)
    return decided
