"""Keeps `retrainer gc` away from a flow's first task to its end, in a flow that has no `guard_run`."""

from contextlib import ExitStack
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from retrainer.core.workspace.protocols import Workspace

_held: dict[UUID, ExitStack] = {}
# The runs that are inside `guard_run`, which holds the workspace itself.
guarded: set[str] = set()


def hold_until_flow_ends(workspace: Workspace) -> None:
    context = FlowRunContext.get()
    # A task that runs in another process would never hear of the end.
    if not context or context.detached or not (flow := context.flow) or not (run := context.flow_run):
        return
    if str(run.id) not in guarded:
        _held.setdefault(run.id, ExitStack()).enter_context(workspace.in_use())
        if release_workspace not in flow.on_completion_hooks:
            for register in (flow.on_completion, flow.on_failure, flow.on_crashed, flow.on_cancellation):
                register(release_workspace)


def release_workspace(flow: Any, flow_run: FlowRun, state: Any) -> None:
    _held.pop(flow_run.id, ExitStack()).close()
