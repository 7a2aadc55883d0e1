"""Step: carry out a person's decision on a challenger or on the champion."""

from retrainer.core.errors import UsageError
from retrainer.core.notifications import approval_notification
from retrainer.core.records import Action, Connection, Decided
from retrainer.core.registry.approval import approve, reject
from retrainer.core.registry.rollback import roll_back
from retrainer.core.report.history import write_history
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.tasks.runtime.artifacts import publish_decision
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.send_notifications import send_notification
from retrainer.tasks.runtime.step import flow_run_url, step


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
            decided = _rolled_back(
                workspace, spec.name, to, ": ".join(filter(None, [f"by {by}", reason])), run.id
            )
        else:
            decided = (approve if action == "approve" else reject)(
                workspace, spec.name, challenger, by, reason
            )
        if decided.added and action == "approve":
            version = workspace.models.versions(spec.name)[-1]
            send_notification(
                approval_notification(version, decided.message), spec.notify, run.id, flow_run_url()
            )
        write_history(workspace, connection.home, spec)
    publish_decision(spec, decided)
    return decided


def _rolled_back(workspace: Workspace, name: str, to: int | None, note: str, run: str) -> Decided:
    version, added = roll_back(workspace, name, to, " ".join(note.split()), run)
    restores = version.lineage.restores if version.lineage else None
    origin = f", with the model of version {restores}" if restores else ""
    message = f"Version {version.version} of {name} is the champion{origin}."
    return Decided(action="roll back", message=message, version=version.version, added=added)
