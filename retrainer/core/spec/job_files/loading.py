"""Loads one of Azure ML's job files. It needs neither the job's code nor its data."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from retrainer.core.errors import UsageError
from retrainer.core.spec.documents import azure_file
from retrainer.core.spec.error_messages import validation_error
from retrainer.core.spec.job_files.components import as_job, is_component, takes_a_value
from retrainer.core.spec.job_files.schema import CommandFile, JobFile, SweepFile
from retrainer.core.spec.overrides import override
from retrainer.core.spec.sections.base import nearest

PIPELINE = "pipeline"
ONLY_ON_AZURE = {
    "spark": "Spark",
    "automl": "AutoML",
    "parallel": "parallel",
    "import": "import",
    "finetuning": "fine-tuning",
    "distillation": "distillation",
}
_MODELS: dict[str, type[JobFile]] = {"command": CommandFile, "sweep": SweepFile}
# They describe an environment for an endpoint, or for Azure's own storage.
_IDLE_IN_ENVIRONMENT = ("os_type", "inference_config", "datastore")


@dataclass(frozen=True)
class Submission:
    path: Path
    type: str
    # As written, with the overrides.
    document: dict[str, Any]
    # None for a pipeline, and for a type that only Azure runs.
    job: JobFile | None

    @property
    def name(self) -> str | None:
        return str(self.document["name"]) if self.document.get("name") else None

    @property
    def experiment(self) -> str:
        """As on Azure, the default is a folder's name."""
        given = str(self.document.get("experiment_name") or self.path.parent.name)
        return re.sub(r"[^A-Za-z0-9_-]", "-", given).lstrip("-_")[:100] or "jobs"


def load_job_file(file: str | Path, overrides: Sequence[str] = ()) -> Submission:
    path = Path(os.path.abspath(file))
    if path.suffix in (".py", ".ipynb"):
        raise UsageError(
            f"{path.name} is Python code, not a job file.",
            "If it builds a job with Azure ML's SDK, pass that job to retrainer.submit(job) there.",
        )
    document, text = azure_file(path)
    overridden = [_override(document, change, path.parent) for change in overrides]
    return submission_of(document, path, text, overridden)


def submission_of(
    document: dict[str, Any], path: Path, text: str = "", overridden: Sequence[list[str]] = ()
) -> Submission:
    """`path` names the document in messages, and its folder is where the document's paths start."""
    kind = str(document.get("type") or "command").lower()
    if kind in (PIPELINE, *ONLY_ON_AZURE):
        return Submission(path, kind, document, None)
    if kind not in _MODELS:
        remedy = nearest(kind, [*_MODELS, PIPELINE, *ONLY_ON_AZURE])
        raise UsageError(f"{path.name} is not a job: its type is {kind!r}.", remedy)
    given: dict[str, Any] = document | {"type": kind}
    if kind == "command" and is_component(document):
        given = document = as_job(document)
    if kind == "command":
        given = _with_environment(given, path.parent)
    elif isinstance(given.get("trial"), dict):
        given["trial"] = _with_environment(given["trial"], path.parent)
    try:
        job = _MODELS[kind].model_validate(given, context={"folder": path.parent})
    except ValidationError as error:
        raise validation_error(error.errors(), text, path.name, list(overridden)) from None
    return Submission(path, kind, document, job)


def environment_fields(given: Any, folder: Path) -> Any:
    """An environment as a spec has it, from a job's or from `file:environment.yml`."""
    if isinstance(given, str) and given.startswith("file:"):
        path = folder / given.removeprefix("file:")
        given, folder = azure_file(path)[0], path.parent
    if not isinstance(given, dict):
        return given
    fields = {key: value for key, value in given.items() if key not in _IDLE_IN_ENVIRONMENT}
    if isinstance(build := fields.get("build"), dict):
        fields["build"] = build | _anchored(build, ["path"], folder)
    return fields | _anchored(fields, ["conda_file", "pip_requirements"], folder)


def _with_environment(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    return fields | {"environment": environment_fields(fields.get("environment"), folder)}


def _anchored(fields: dict[str, Any], keys: Sequence[str], folder: Path) -> dict[str, str]:
    paths = {
        key: fields[key] for key in keys if isinstance(fields.get(key), str) and "://" not in fields[key]
    }
    return {key: str(folder / os.path.expanduser(path.removeprefix("file:"))) for key, path in paths.items()}


def _override(document: dict[str, Any], change: str, folder: Path) -> list[str]:
    key, equals, value = change.partition("=")
    inputs = document.get("inputs")
    given = (
        inputs.get(key.removeprefix("inputs."))
        if key.startswith("inputs.") and isinstance(inputs, dict)
        else None
    )
    if (
        isinstance(given, dict)
        and not takes_a_value(given)
        and given.keys() & {"path", "type"}
        and value != "null"
        and not value.startswith("{")
    ):
        key += ".path"
    # Paths are relative to the file, but one that is typed may be relative to here.
    is_path = key.rpartition(".")[2] in ("path", "code", "conda_file", "component")
    if is_path and not os.path.exists(folder / value) and os.path.exists(value):
        value = os.path.abspath(value)
    return override(document, f"{key}{equals}{value}")
