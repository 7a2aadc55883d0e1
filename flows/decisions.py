"""A person's decision: the flow to call, and the one behind its short form."""

import getpass
from pathlib import Path
from typing import cast

from prefect import flow
from prefect.client.schemas.objects import FlowRun
from prefect.states import Completed

from retrainer.core.deploying.rollout import running_endpoints
from retrainer.core.errors import UsageError, explained
from retrainer.core.records import Action, Connection, Decided
from retrainer.core.report.notifications import DECIDING
from retrainer.core.spec import Spec, load_spec
from retrainer.flows.unattended import served_spec, unattended, who_started
from retrainer.tasks import deploy
from retrainer.tasks.decisions import carry_out
from retrainer.tasks.lifecycle import connect_without_data
from retrainer.tasks.runtime.blocks import workspace_of
from retrainer.tasks.runtime.flush_task_runs import flush_task_runs
from retrainer.tasks.runtime.run_guard import notify_on_failure

_STATES = {"approve": "Approved", "reject": "Rejected", "roll back": "RolledBack"}


@flow(name="decide", persist_result=False)
def decide(
    action: Action,
    spec: str | Path = "retrainer.yaml",
    reason: str = "",
    by: str = "",
    challenger: str = "",
    to: int | None = None,
    workspace: str | None = None,
    overrides: list[str] | None = None,
) -> Decided:
    """Approve or reject the challenger that awaits approval, or roll the champion back.

    Args:
        action: `approve`, `reject` or `roll back`.
        spec: The spec file.
        reason: Why, for the record.
        by: Who decides. The default is the name of this process's user.
        challenger: The job or trial whose report you read. It is refused if a newer one has taken its place.
        to: For a rollback, this version in place of the one before. A second step back needs it.
        workspace: Use this workspace in place of the spec's.
        overrides: Changes to the spec, each written as key=value.

    Returns:
        What was done, with the champion as it is now.

    Raises:
        UsageError: Nothing waits, the champion has changed since the verdict, or a newer challenger waits.
        RetrainerError: The model was registered, but an endpoint could not follow.
    """
    with explained():
        return _decide(
            load_spec(spec, overrides or (), workspace),
            action,
            by or getpass.getuser(),
            reason,
            challenger,
            to,
        )


@flow(name="decide", persist_result=False)
def decide_unattended(
    action: Action,
    your_name: str,
    reason: str = "",
    challenger: str = "",
    version: int = 0,
) -> Decided:
    """Approve or reject the challenger that awaits approval, or roll the champion back.

    Args:
        action: What to do.
        your_name: Who decides, for the record.
        reason: Why, for the record.
        challenger: To approve or reject: its name. It may stay empty if only one has asked.
        version: To roll back: the version to restore. 0 is one step back, and never a second.
    """

    def work(run: FlowRun) -> Decided:
        if not (by := who_started(run, your_name)):
            raise UsageError("A decision records who made it.", "Nothing was decided. Fill in Your name.")
        spec = served_spec(doing=DECIDING)
        return _decide(spec, action, by, reason, challenger.strip(), version or None)

    return unattended(work)


def _decide(spec: Spec, action: Action, by: str, reason: str, challenger: str, to: int | None) -> Decided:
    with flush_task_runs():
        decided = decide_and_deploy(connect_without_data(spec), spec, action, by, reason, challenger, to)
    return cast(Decided, Completed(name=_STATES[action], message=decided.message, data=decided))


def decide_and_deploy(
    connection: Connection, spec: Spec, action: Action, by: str, reason: str, challenger: str, to: int | None
) -> Decided:
    decided = carry_out(connection, spec, action, by, reason, challenger, to)
    # Whoever decides sees a refusal, but all must hear of a champion that is not being served.
    with notify_on_failure(spec.name, spec.notify, DECIDING):
        if action == "roll back":
            # As the command does, it starts no endpoint.
            up = running_endpoints(workspace_of(connection), spec)
            down: dict[str, None] = {kind: None for kind in spec.deploy.kinds if kind not in up}
            spec = spec.model_copy(update={"deploy": spec.deploy.model_copy(update=down)})
        if action != "reject" and spec.deploy.kinds:
            decided = decided.model_copy(update={"deployed": deploy(connection, spec)})
    return decided
