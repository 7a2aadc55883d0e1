"""Runs a job that was built with Azure ML's Python SDK, outside any flow."""

import warnings
from pathlib import Path
from typing import Any

from retrainer.backends.azure.submission.sdk_jobs import submission_from
from retrainer.core.base.events import Event, Note, Output, listening
from retrainer.core.errors import explained
from retrainer.core.jobs.kinds.job_file import (
    JobResult,
    follow,
    job_result_of,
    submit_job_file,
    warnings_about,
)
from retrainer.core.workspace.state_folder import connection_near
from retrainer.tasks.runtime.blocks import workspace_of


def submit(job: Any, workspace: str | None = None, *, wait: bool = True, force: bool = False) -> JobResult:
    """Run a command, a sweep or a pipeline of Azure ML's SDK, as `retrainer job submit` runs a file.

    The job's log is printed, and notes come as Python warnings. The same job is never paid for twice.

    Args:
        job: The result of `azure.ai.ml.command(...)`, of its `.sweep(...)`, of a `@pipeline` function, or
            of `load_job`.
        workspace: `local` or `azure`. The default is that of ./retrainer.yaml, or else `local`.
        wait: Return only when the job has ended.
        force: Start a new job even if this one has run.

    Returns:
        The job's name, status, metrics, outputs, trials and steps.

    Raises:
        UsageError: The job has a mistake, or cannot run on that workspace.
        JobError: The job failed or was cancelled.
    """
    with explained(), listening(_relay):
        file = submission_from(job)
        for text in warnings_about(file):
            _relay(Note(text))
        place = workspace_of(connection_near(Path("retrainer.yaml"), workspace))
        with place.in_use():
            work = submit_job_file(place.jobs, place.request_for(file), file.name, force=force)
        return job_result_of(place.jobs, follow(place.jobs, work) if wait else work)


def _relay(event: Event) -> None:
    if isinstance(event, Note):
        warnings.warn(event.text, stacklevel=1)
    elif isinstance(event, Output):
        print(event.text.removesuffix("\n"), flush=True)
