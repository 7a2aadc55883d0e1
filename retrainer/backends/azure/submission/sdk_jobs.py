"""Turns a job that was built with Azure ML's Python SDK into the job file that says the same."""

import io
import os
import re
from pathlib import Path
from typing import Any

from azure.ai.ml.entities import Command, CommandJob, PipelineJob, Sweep
from azure.ai.ml.sweep import Choice, LogNormal, LogUniform, Normal, Randint, SweepJob, Uniform

from retrainer.backends.azure.client.errors import redacted
from retrainer.backends.azure.client.sdk_private import as_job
from retrainer.backends.azure.client.session import silence_sdk
from retrainer.core.errors import UsageError
from retrainer.core.spec.documents import parse
from retrainer.core.spec.job_files.loading import Submission, submission_of

# A URL, or an asset with its version or its label.
_ELSEWHERE = re.compile(r"[A-Za-z][\w+.-]+:|git@|[\w.-]+@latest$")


def submission_from(built: Any) -> Submission:
    if not isinstance(built, Command | Sweep | CommandJob | SweepJob | PipelineJob):
        raise UsageError(
            f"submit takes a command, a sweep or a pipeline, and was given a {type(built).__name__}.",
            "Build one with azure.ai.ml.command(...). For a file, use `retrainer job submit`.",
        )
    try:
        with silence_sdk():
            (job := as_job(built)).dump(text := io.StringIO())
    except Exception as error:
        # Each of the SDK's schemas raises errors of its own.
        raise UsageError(f"Azure ML's SDK refuses the job: {redacted(str(error))}", "Correct it.") from None
    folder = Path(os.path.abspath(job.base_path))
    document = parse(text.getvalue(), "the job", as_azure=True)
    document.pop("parameters", None)
    if isinstance(built, PipelineJob):
        flags = {
            name: each.result() for name, each in built.inputs.items() if isinstance(each.result(), bool)
        }
        document.setdefault("inputs", {}).update(flags)
        _restore_steps(document, Path.cwd())
        return submission_of(document, folder / "the job")
    # Only the component knows the default of an Input that has no value.
    component = getattr(built, "component", None) or getattr(built, "trial", None)
    declared = getattr(component, "inputs", None) or {}
    _restore_values(
        document, job, folder, {name: getattr(each, "default", None) for name, each in declared.items()}
    )
    _unname_environment(document.get("trial", document))
    return submission_of({key: value for key, value in document.items() if value != {}}, folder / "the job")


def _unname_environment(fields: dict[str, Any]) -> None:
    """The SDK names an environment that has no name after a hash of it."""
    if isinstance(environment := fields.get("environment"), dict):
        for key in ("name", "version") if environment.get("name") == "CliV2AnonymousEnvironment" else ():
            environment.pop(key, None)


def _restore_steps(fields: dict[str, Any], folder: Path) -> None:
    """As `_restore_values` does, for a pipeline or one of its steps, and for all that is inside it."""
    component = fields.get("component") or fields.get("trial")
    declared = (component.get("inputs") or {}) if isinstance(component, dict) else {}
    for name, given in (fields.get("inputs") or {}).items():
        path = str(given.get("path") or "").removeprefix("azureml:") if isinstance(given, dict) else ""
        if path and os.path.exists(folder / path):
            given["path"] = str(folder / path)
        elif type(given) is int and declared.get(name, {}).get("type") == "boolean":
            fields["inputs"][name] = bool(given)
    _unname_environment(fields)
    for inner in (*(fields.get("jobs") or {}).values(), component):
        if isinstance(inner, dict):
            _restore_steps(inner, folder)


def _restore_values(document: dict[str, Any], job: Any, folder: Path, defaults: dict[str, Any]) -> None:
    """The SDK's YAML has 1 for True, and takes a relative path for the name of an asset."""

    def located(given: Any, dumped: Any) -> Any:
        path = os.fspath(given)
        return dumped if _ELSEWHERE.match(path) and not (folder / path).exists() else path

    runs = getattr(job, "trial", job)
    if isinstance(runs.code, str | os.PathLike):
        fields = document.get("trial", document)
        fields["code"] = located(runs.code, fields["code"])
    for name, given in (job.inputs or {}).items():
        if isinstance(given, Choice | LogNormal | LogUniform | Normal | Randint | Uniform):
            raise UsageError(
                f"The input {name} is a distribution, but the job is no sweep.", "Call .sweep(...) on it."
            )
        if isinstance(given, bool):
            document["inputs"][name] = given
        elif getattr(given, "path", None):
            document["inputs"][name]["path"] = located(given.path, document["inputs"][name]["path"])
    for name in defaults.keys() - (getattr(job, "search_space", None) or {}).keys():
        if document.setdefault("inputs", {}).get(name) is None:
            document["inputs"][name] = defaults[name]
    for name, space in (getattr(job, "search_space", None) or {}).items():
        if any(isinstance(each, bool) for each in getattr(space, "values", None) or ()):
            document["search_space"][name]["values"] = list(space.values)
