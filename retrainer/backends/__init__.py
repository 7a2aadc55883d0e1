"""The workspaces. Each is imported only when it is opened."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Connection
    from retrainer.core.spec.job_files.loading import Submission
    from retrainer.core.workspace import Workspace


def open_workspace(connection: "Connection", block: Mapping[str, str] | None = None) -> "Workspace":
    """Opening creates nothing. `block` is the content of the Prefect block that the connection names."""
    if connection.workspace == "azure":
        from retrainer.backends.azure.workspace import AzureWorkspace

        return AzureWorkspace(connection, block or {})
    _require_posix()
    from retrainer.backends.local.workspace import LocalWorkspace

    return LocalWorkspace(connection.home)


def review_job_file(file: "Submission", workspace: str) -> tuple[list[str], list[str]]:
    """Notices about a job file on this kind of workspace, and what would stop it. Needs no login."""
    if workspace == "azure":
        from retrainer.backends.azure.submission import job_files as azure

        unchecked = f"Azure ML's SDK checks a file of type {file.type} only when it is sent."
        return (azure.notices(file.job), azure.obstacles(file.job)) if file.job else ([unchecked], [])
    _require_posix()
    from retrainer.backends.local import job_files as local

    job = local.local_job(file)
    return local.notices(job), local.obstacles(job)


def _require_posix() -> None:
    if os.name != "posix":
        raise UsageError("The local workspace needs Linux or macOS.", "On Windows, run it inside WSL.")
