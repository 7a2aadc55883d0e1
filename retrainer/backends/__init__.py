"""The workspaces. Each is imported only when it is opened."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Connection
    from retrainer.core.workspace import Workspace


def open_workspace(connection: "Connection", block: Mapping[str, str] | None = None) -> "Workspace":
    """Opening creates nothing. `block` is the content of the Prefect block that the connection names."""
    if connection.workspace == "azure":
        from retrainer.backends.azure.workspace import AzureWorkspace

        return AzureWorkspace(connection, block or {})
    if os.name != "posix":
        raise UsageError("The local workspace needs Linux or macOS.", "On Windows, run it inside WSL.")
    from retrainer.backends.local.workspace import LocalWorkspace

    return LocalWorkspace(connection.home)
