"""Submits a job file by itself, outside the lifecycle, and still never twice."""

import uuid
from pathlib import Path
from typing import Any

from retrainer.core.errors import UsageError
from retrainer.core.jobs.attempts import create_job, history_of, submit_or_attach
from retrainer.core.jobs.code_snapshot import folder_code, hash_code
from retrainer.core.jobs.requests import sweep_for
from retrainer.core.records import Code, JobRequest, Run, SweepRequest, Work
from retrainer.core.spec.job_files.schema import JobFile
from retrainer.core.workspace import Jobs


def submit_job_file(jobs: Jobs, request: JobRequest, name: str | None, *, force: bool) -> Work:
    """`name` is the one that the file gives its job, if any."""
    if name is None:
        history = history_of(jobs, request) if request.volatile else []
        stale = bool(history) and history[-1].status == "completed"
        return submit_or_attach(jobs, request, Run(uuid.uuid4().hex, force or stale))
    earlier = jobs.get(name)
    job = earlier or create_job(jobs, name, request)
    if (
        job is None
        or job.parts != request.parts
        or (earlier and (force or job.status in ("failed", "cancelled")))
    ):
        raise UsageError(
            f"There is already a job called {name}, and a name is used only once.",
            "Pass --set name=OTHER, or --set name=null to have one chosen.",
        )
    return Work(request=request, job=job, reused=earlier is not None)


def sweep_of(job: JobFile) -> SweepRequest | None:
    return sweep_for(job.sweep, None).model_copy(update={"needs_model": False}) if job.sweep else None


def code_of(job: JobFile) -> Code:
    return folder_code(job.runs.code) if isinstance(job.runs.code, Path) else hash_code({})


def missing_files(job: JobFile) -> list[str]:
    """A sentence for each path on this machine that leads nowhere."""
    environment = job.runs.environment
    paths: dict[str, Any] = {f"inputs.{name}.path": path for name, path in job.data.items()}
    paths["code"] = job.runs.code
    if environment:
        paths["environment.conda_file"] = environment.conda_file
        paths["environment.build.path"] = environment.build and environment.build.path
    return [
        f"{key} names {path}, which does not exist."
        for key, path in paths.items()
        if isinstance(path, Path) and not path.exists()
    ]
