"""`model approve` and `model reject`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.commands.deploy import describe
from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    By,
    Overrides,
    Reason,
    SpecFile,
    WorkspaceName,
    open_spec,
)
from retrainer.cli.output import print_json, say

if TYPE_CHECKING:
    from retrainer.core.records import Action

Challenger = Annotated[
    str, typer.Argument(metavar="[JOB]", help="The challenger whose report you read.", show_default=False)
]


def approve(
    job: Challenger = "",
    reason: Reason = "",
    by: By = "",
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Register and deploy the challenger that awaits approval."""
    _decide(
        "approve", spec, overrides or [], workspace, as_json=as_json, challenger=job, reason=reason, by=by
    )


def reject(
    job: Challenger = "",
    reason: Reason = "",
    by: By = "",
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Turn down the challenger that awaits approval."""
    _decide("reject", spec, overrides or [], workspace, as_json=as_json, challenger=job, reason=reason, by=by)


def _decide(
    action: "Action",
    spec: Path,
    overrides: list[str],
    workspace: str | None,
    *,
    as_json: bool,
    challenger: str,
    reason: str,
    by: str,
) -> None:
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.workspace.state_folder import home_beside
    from retrainer.deployments.run_once import from_a_command
    from retrainer.flows import decide

    loaded, place = open_spec(spec, overrides, workspace)
    with place.in_use(), listening(PlainLines()), from_a_command(home_beside(loaded.file)):
        decided = decide(action, str(loaded.file), reason, by, challenger, None, workspace, overrides)
    if as_json:
        print_json(decided)
        return
    say(decided.message)
    if decided.deployed:
        describe(decided.deployed)
