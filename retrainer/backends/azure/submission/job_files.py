"""Turns an Azure ML job file into a request. The file is sent as written, but for what is noted here."""

import copy
from collections.abc import Iterator
from pathlib import Path

from retrainer.backends.azure import service_limits
from retrainer.backends.azure.assets.mlflow_versions import LOST_MODEL, cap_for, logs_models, loses_models
from retrainer.backends.azure.documents import Document
from retrainer.backends.azure.submission.autolog_shim import run_notices
from retrainer.core.base.hashing import digest, file_digest
from retrainer.core.code.dependencies import packages_of
from retrainer.core.code.snapshot import folder_code, hash_code
from retrainer.core.data.preparation import version_of
from retrainer.core.errors import UsageError
from retrainer.core.jobs.kinds.job_file import code_of, missing_files, sweep_of
from retrainer.core.records import Code, Compute, Environment, JobRequest, Packages
from retrainer.core.records.jobs import JOB_FILE
from retrainer.core.spec.commands import is_harmless, shell_script
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.spec.job_files.schema import JobFile
from retrainer.core.spec.references import asset_reference


def obstacles(job: JobFile) -> list[str]:
    lack = [] if job.runs.environment else ["The file names no environment, which Azure requires."]
    return [*missing_files(job), *lack]


def notices(job: JobFile) -> list[str]:
    code = job.runs.code
    return [*_lost_model(job), *run_notices(code if isinstance(code, Path) else None), *_beyond_limits(job)]


def _beyond_limits(job: JobFile) -> Iterator[str]:
    build = job.runs.environment and job.runs.environment.build
    if build and build.path.is_dir():
        yield from service_limits.large_context(folder_code(build.path))
    yield from service_limits.long_tag_keys(job.tags)
    tier = (getattr(job, "queue_settings", None) or {}).get("job_tier")
    yield from service_limits.long_timeout(job.timeout, spot=str(tier).lower() == "spot")


def _lost_model(job: JobFile) -> list[str]:
    section, code = job.runs.environment, job.runs.code
    if not (section and section.conda_file and isinstance(code, Path) and logs_models(code)):
        return []
    try:
        declared = packages_of(section, code)
    except UsageError:
        # Azure reads the conda file itself, and takes more than we do.
        return []
    return [LOST_MODEL] if cap_for(declared) or loses_models(declared) else []


def azure_request(file: Submission) -> tuple[JobRequest, Code]:
    job, document = file.job, copy.deepcopy(file.document)
    document["experiment_name"] = file.experiment
    code, sweep = code_of(job) if job else hash_code({}), sweep_of(job) if job else None
    if job:
        _keep_text_as_text(job, document.get("trial", document))
        for absent in job.inputs.keys() - {*job.values, *job.data}:
            del document["inputs"][absent]
    if sweep and sweep.policy:
        # So that the SDK does not send an interval of 0.
        document["early_termination"] = sweep.policy.model_dump(exclude_none=True)
    labels = ("name", "display_name", "description", "tags")
    parts = {
        "file": digest({key: value for key, value in document.items() if key not in labels}),
        "code": code.version,
        "sweep": sweep and sweep.parts,
        **(_local_files(job) if job else {}),
    }
    target = str(document.get("compute") or "serverless").removeprefix("azureml:")
    request = JobRequest(
        pipeline=file.experiment,
        step=JOB_FILE,
        parts=parts,
        code=code.version,
        command="",
        bundled=False,
        assets={},
        outputs={name: output.type for name, output in job.outputs.items()} if job else {},
        environment=Environment(version="", built=False, packages=Packages(), python="", resolved={}),
        compute=Compute(name=target, type="existing", max_jobs=1, has_gpu=False),
        timeout=job.timeout if job else None,
        sweep=sweep,
        volatile=job is None or _may_have_changed(job),
        document=document,
        origin=file.path,
    )
    return request, code


def _keep_text_as_text(job: JobFile, fields: Document) -> None:
    """Azure pastes values into the command. One that a shell would parse goes by a variable, as locally."""
    space = job.sweep.search_space if job.sweep else {}
    risky = [name for name, value in job.values.items() if not is_harmless(value)]
    variables = {f"inputs.{name}": f"RETRAINER_INPUT_{name.replace('-', '__')}" for name in risky}
    if risky:
        given = {variables[f"inputs.{name}"]: str(job.values[name]) for name in risky}
        fields["environment_variables"] = (fields.get("environment_variables") or {}) | given
    for name, each in space.items():
        if not all(map(is_harmless, each.values or ())):
            variables[f"search_space.{name}"] = f"AZUREML_SWEEP_{name}"
    fields["command"] = shell_script(job.script, variables.get)


def _local_files(job: JobFile) -> dict[str, str]:
    found = {
        f"inputs.{name}": version_of(path, whole=True)
        for name, path in job.data.items()
        if isinstance(path, Path)
    }
    if environment := job.runs.environment:
        conda, build = environment.conda_file, environment.build
        found["environment"] = digest(
            [
                environment.image,
                file_digest(conda) if isinstance(conda, Path) else conda,
                build and folder_code(build.path).version,
            ]
        )
    return found


def _may_have_changed(job: JobFile) -> bool:
    """Whether it names something that can change while the file does not."""
    environment = job.runs.environment
    remote = [path for path in (*job.data.values(), job.runs.code) if isinstance(path, str)]
    named = (environment.reference or "") if environment else ""
    return "latest" in named or not all((found := asset_reference(path)) and found.version for path in remote)
