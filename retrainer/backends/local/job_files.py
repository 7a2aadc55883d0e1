"""Turns an Azure ML job file into a request that this machine can run."""

import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote, urlsplit

from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.data import opaque_data
from retrainer.backends.local.envs.azure_equivalents import substitute
from retrainer.backends.local.envs.resolve import ensure_environment
from retrainer.backends.local.state.layout import Layout
from retrainer.core.code.dependencies import packages_of
from retrainer.core.errors import UsageError
from retrainer.core.jobs.kinds.job_file import command_request, missing_files
from retrainer.core.records import Asset, Code, JobRequest, Packages
from retrainer.core.records.formatting import without_secrets
from retrainer.core.spec.job_files.loading import ONLY_ON_AZURE, PIPELINE, Submission
from retrainer.core.spec.job_files.pipelines import Step, pipeline_of
from retrainer.core.spec.job_files.schema import JobFile
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.core.spec.sections.compute import ComputeSection
from retrainer.core.spec.sections.train import Train


def local_job(file: Submission) -> JobFile:
    if file.job is None:
        raise UsageError(
            f"{file.path.name} has type {file.type}, and {ONLY_ON_AZURE[file.type]} jobs run only on Azure.",
            "Pass --workspace azure. The local workspace runs commands, sweeps and pipelines of them.",
        )
    return file.job


def review(file: Submission) -> tuple[list[str], list[str]]:
    """How it will differ from a job on Azure, and what keeps it from running here."""
    try:
        if file.type != PIPELINE:
            return notices(job := local_job(file)), obstacles(job)
        steps = pipeline_of(file).steps
    except UsageError as error:
        return [], [error.summary]
    jobs = {name: local_job(step.file) for name, step in steps.items()}
    stops = [f"Step {name}: {each}" for name, job in jobs.items() for each in obstacles(job, steps[name])]
    return list(dict.fromkeys(each for job in jobs.values() for each in notices(job))), stops


def obstacles(job: JobFile, step: Step | None = None) -> list[str]:
    """What keeps a valid file, or this step of a pipeline, from running here, each with its remedy."""
    found, within = missing_files(job), (step.key or "" if step else "") + ("trial." if job.sweep else "")
    for name, path in job.data.items():
        key = step.keys.get(name) if step else f"inputs.{name}."
        if step and name in step.links:
            continue
        if isinstance(path, str) and not (re.match("https?://", path) and not path.endswith("/")):
            found.append(
                f"inputs.{name} is {without_secrets(path)}, which only Azure can read. "
                f"Give a copy on this machine{f': --set {key}path=PATH' if key else '.'}"
            )
        elif isinstance(path, Path) and path.is_dir() and job.inputs[name].type == "uri_file":
            found.append(f"inputs.{name} is a uri_file, but {path} is a folder.")
    found += [
        f"search_space.{name} has a distribution inside a choice, which only Azure draws. List the values."
        for name in job.conditional
    ]
    if isinstance(code := job.runs.code, str):
        found.append(f"The code is at {without_secrets(code)}. Give a copy: --set {within}code=PATH")
    launch = Train.model_construct(distribution=job.runs.distribution)
    if not launch.launches_pytorch and (job.runs.distribution or job.machines.instance_count > 1):
        kind = (job.runs.distribution or {}).get("type", "none")
        machines = f"{within if job.runs.resources or step else ''}resources"
        found.append(
            f"The local workspace runs several processes only for the distribution pytorch, not {kind}. "
            f"To try one process: --set {within}distribution=null --set {machines}=null"
        )
    elif mistake := launch.distribution_mistake():
        found.append(f"{within}{'.'.join(mistake[1:])}: {mistake[0]}")
    return found


def notices(job: JobFile) -> list[str]:
    """How the job will differ from one on Azure."""
    found = [_environment(job)[1] or ""]
    if job.runs.environment is None:
        found.append("The file names no environment, which Azure requires. The job gets this Python.")
    if job.services:
        found.append(f"The services {', '.join(job.services)} are not started locally.")
    found += [
        f"outputs.{name} is kept in the job's folder, and is neither uploaded nor registered."
        for name, output in job.outputs.items()
        if output.path or output.name
    ]
    return [*filter(None, found)]


def local_request(layout: Layout, file: Submission, code: Code, linked: Collection[str] = ()) -> JobRequest:
    """`linked` names the inputs that earlier steps will fill."""
    job = local_job(file)
    assets = {name: snapshot(layout, name, path) for name, path in job.data.items() if name not in linked}
    environment = ensure_environment(layout, packages_for(file))
    return command_request(file, code, assets, environment, this_machine(ComputeSection()))


def packages_for(file: Submission) -> Packages:
    return packages_of(_environment(local_job(file))[0], file.path.parent)


def _environment(job: JobFile) -> tuple[EnvironmentSection, str | None]:
    code = job.runs.code if isinstance(job.runs.code, Path) else None
    return substitute(
        job.runs.environment or EnvironmentSection(), code, gpu=this_machine(ComputeSection()).has_gpu
    )


def snapshot(layout: Layout, name: str, path: Path | str, *, store: bool = True) -> Asset:
    with tempfile.TemporaryDirectory() as scratch:
        source = path if isinstance(path, Path) else download(path, Path(scratch), f"inputs.{name}.path")
        data = opaque_data(layout, source, store=store)
    return Asset(kind="folder" if data.is_folder else "file", id=data.source, called=source.name)


def download(url: str, folder: Path, key: str) -> Path:
    """`key` is the file's key that named it."""
    import httpx

    try:
        name = re.sub(r"[/\0]|^\.", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-200:]
        path = folder / (name or "file")
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as reply, path.open("wb") as file:
            if reply.is_success:
                file.writelines(reply.iter_bytes())
                return path
            why = f"the server answered {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        why = type(error).__name__
    raise UsageError(
        f"{key} is {without_secrets(url)}, which could not be fetched: {why}.",
        f"Give a copy on this machine: --set {key}=PATH",
    )
