"""The workspaces. Each has a row in `retrainer.core.spec.backends`, and is imported only when it is used."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from retrainer.core.records import Connection
    from retrainer.core.spec.job_files.loading import Submission
    from retrainer.core.workspace.protocols import Workspace


class BackendPackage(Protocol):
    """What the `__init__.py` of a backend supplies."""

    def open_workspace(self, connection: "Connection", block: Mapping[str, str]) -> "Workspace": ...

    def review_job_file(self, file: "Submission") -> tuple[list[str], list[str]]: ...


def open_workspace(connection: "Connection", block: Mapping[str, str] | None = None) -> "Workspace":
    """Opening creates nothing. `block` is the content of the Prefect block that the connection names."""
    return _package(connection.workspace).open_workspace(connection, block or {})


def review_job_file(file: "Submission", workspace: str) -> tuple[list[str], list[str]]:
    """Notices about a job file on this kind of workspace, and what would stop it. Needs no login."""
    return _package(workspace).review_job_file(file)


def _package(name: str) -> BackendPackage:
    from retrainer.core.spec.backends import backend_named

    return import_module(f"{__name__}.{backend_named(name).name}")
