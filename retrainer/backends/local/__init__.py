"""The embedded workspace: folders, detached processes and MLflow on SQLite."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Connection
    from retrainer.core.spec.job_files.loading import Submission
    from retrainer.core.workspace.protocols import Workspace


def open_workspace(connection: "Connection", block: Mapping[str, str]) -> "Workspace":
    _require_posix()
    from retrainer.backends.local.workspace import LocalWorkspace

    return LocalWorkspace(connection.home, connection.withheld_env)


def review_job_file(file: "Submission") -> tuple[list[str], list[str]]:
    _require_posix()
    from retrainer.backends.local.job_files import review

    return review(file)


def _require_posix() -> None:
    if os.name != "posix":
        raise UsageError("The local workspace needs Linux or macOS.", "On Windows, run it inside WSL.")
