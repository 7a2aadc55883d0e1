"""The options that commands share, and what they open."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.core.errors import RetrainerError, UsageError

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from retrainer.core.records import Connection
    from retrainer.core.spec import Spec
    from retrainer.core.workspace.protocols import Workspace

DEFAULT_SPEC = Path("retrainer.yaml")


def log_in_near(spec: Path) -> Path:
    """Before any command imports Prefect."""
    if os.environ.get("PREFECT_API_URL"):
        from retrainer.core.workspace.service_secret import log_in_to_service
        from retrainer.core.workspace.state_folder import home_beside

        log_in_to_service(home_beside(spec))
    return spec


SpecFile = Annotated[Path, typer.Option("--spec", metavar="FILE", help="The spec.", callback=log_in_near)]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.", show_default=False)]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides, if not your login.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the spec. May be repeated."),
]
ReadingOverrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Say how the data is read, as in data.decimal=,"),
]
Force = Annotated[bool, typer.Option("--force", help="Start new jobs even if nothing has changed.")]
WorkspaceName = Annotated[
    str | None, typer.Option("--workspace", metavar="NAME", help="Use this workspace in place of the spec's.")
]


def open_spec(file: Path, overrides: list[str] | None, workspace: str | None) -> "tuple[Spec, Workspace]":
    from retrainer.core.spec import load_spec
    from retrainer.core.workspace.state_folder import connection_for

    spec = load_spec(file, overrides or (), workspace)
    return spec, open_connection(connection_for(spec))


def open_near(file: Path, workspace: str | None) -> "Workspace":
    """For a command that needs only the spec's workspace, even if the rest of it is broken."""
    return open_connection(connection_near(file, workspace))


def open_connection(connection: "Connection") -> "Workspace":
    """Imports Prefect only to read a block."""
    if connection.block:
        from retrainer.tasks.runtime.blocks import workspace_of

        return workspace_of(connection)
    from retrainer.backends import open_workspace

    return open_workspace(connection)


def with_rows(spec: "Spec") -> "AbstractContextManager[Spec]":
    """The spec, with the rows of its query in a file. Imports Prefect only to read a block."""
    from retrainer.core.data.sql.snapshot import with_snapshot

    return with_snapshot(spec, read_secret)


def read_secret(name: str) -> str:
    from retrainer.tasks.runtime import blocks

    return blocks.read_secret(name)


def connection_near(spec: Path, workspace: str | None) -> "Connection":
    from retrainer.core.workspace import state_folder

    if spec != DEFAULT_SPEC and not spec.is_file():
        raise UsageError(f"There is no spec at {spec.absolute()}.", "Check --spec.")
    return state_folder.connection_near(spec, workspace)


def load_specs(
    files: list[Path] | None, workspace: str | None
) -> "tuple[list[Spec], dict[Path, RetrainerError]]":
    """Those that load, and why each other does not. A file that is not there is a mistake in the command."""
    from retrainer.core.spec import load_spec

    loaded, broken = [], dict[Path, RetrainerError]()
    for file in files or [DEFAULT_SPEC]:
        try:
            loaded.append(load_spec(log_in_near(file), (), workspace))
        except UsageError as error:
            if not file.is_file():
                raise
            broken[file.absolute()] = error
    return loaded, broken
