"""The options that commands share, and what they open."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Connection

DEFAULT_SPEC = Path("retrainer.yaml")

SpecFile = Annotated[Path, typer.Option("--spec", metavar="FILE", help="The spec.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the spec. May be repeated."),
]
Force = Annotated[bool, typer.Option("--force", help="Start new jobs even if nothing has changed.")]
WorkspaceName = Annotated[
    str | None, typer.Option("--workspace", metavar="NAME", help="Use this workspace in place of the spec's.")
]


def connection_near(spec: Path, workspace: str | None) -> "Connection":
    """For commands that need no spec. A spec that is broken must not keep anyone from cancelling a job."""
    from retrainer.core.home import home_beside
    from retrainer.core.records import Connection
    from retrainer.core.spec import load_spec

    if spec != DEFAULT_SPEC and not spec.is_file():
        raise UsageError(f"There is no spec at {spec.absolute()}.", "Check --spec.")
    if workspace not in (None, "local", "azure"):
        raise UsageError(f"There is no workspace {workspace!r}.", "Use local or azure.")
    if workspace is None:
        try:
            workspace = load_spec(spec).workspace
        except UsageError:
            workspace = "local"
    return Connection.model_validate({"workspace": workspace, "home": home_beside(spec)})
