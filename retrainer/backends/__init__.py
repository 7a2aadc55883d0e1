"""The workspaces. Each is imported only when it is opened."""

import os
from typing import TYPE_CHECKING

from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Connection
    from retrainer.core.workspace import Workspace


def open_workspace(connection: "Connection") -> "Workspace":
    """Opening creates nothing: that is left to `Workspace.connect`."""
    if connection.workspace != "local":
        raise UsageError("This release cannot run on an Azure workspace.", "Use --workspace local.")
    if os.name != "posix":
        raise UsageError("The local workspace needs Linux or macOS.", "On Windows, run it inside WSL.")
    from retrainer.backends.local.workspace import LocalWorkspace

    return LocalWorkspace(connection.home)
