"""An Azure Machine Learning workspace, through its SDK."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retrainer.core.records import Connection
    from retrainer.core.spec.job_files.loading import Submission
    from retrainer.core.workspace.protocols import Workspace


def open_workspace(connection: "Connection", block: Mapping[str, str]) -> "Workspace":
    from retrainer.backends.azure.workspace import AzureWorkspace

    return AzureWorkspace(connection, block)


def review_job_file(file: "Submission") -> tuple[list[str], list[str]]:
    from retrainer.backends.azure.submission.job_files import notices, obstacles

    if file.job is None:
        return [f"Azure ML's SDK checks a file of type {file.type} only when it is sent."], []
    return notices(file.job), obstacles(file.job)
