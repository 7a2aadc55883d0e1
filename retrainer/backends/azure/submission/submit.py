"""Sends a job request to Azure."""

import copy
import io
import json
import re
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path
from typing import Any

from azure.ai.ml import MLClient, load_job

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import redacted
from retrainer.backends.azure.client.session import Session, retry_storage_call, silence_sdk
from retrainer.backends.azure.documents import Document, as_yaml, candidates_by_name
from retrainer.backends.azure.status.artifacts import collected_from, outputs_of
from retrainer.backends.azure.storage_format import (
    NAME_PROPERTY,
    PIPELINE_TAG,
    STEP_PROPERTY,
    parts_of_job,
    store_record,
    training_asset,
)
from retrainer.backends.azure.store import place_of
from retrainer.backends.azure.submission.autolog_shim import keep_to_one_run
from retrainer.backends.azure.submission.job_identity import identity_for
from retrainer.backends.azure.submission.job_yaml import TABLE_INPUT, job_document
from retrainer.backends.azure.submission.model_modules import keep_modules, whole_model
from retrainer.backends.azure.submission.pipeline_yaml import pipeline_document
from retrainer.core.base.atomic_files import claim
from retrainer.core.code.snapshot import copy_code
from retrainer.core.data.images import images_of
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.jobs.table import JOB_KINDS
from retrainer.core.records import Asset, Code, JobRequest
from retrainer.programs.common.files import ANSWERS_FOLDER, HOLDOUT_FILE, REFIT_FILE, SCHEMA_FILE


def stage_code(code: Code) -> None:
    """Keeps a copy for the life of this process. The SDK uploads it with the first job that needs it."""
    folder = _staged(code.version)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=_staging().name) as scratch:
            (copy := Path(scratch, "code")).mkdir()
            copy_code(code, copy)
            folder.parent.mkdir(exist_ok=True)
            claim(copy, folder)


def submit_job(session: Session, name: str, request: JobRequest) -> None:
    blobs, code = Blobs(session), _staged(request.code)
    if not all(_staged(each.code).exists() for each in (request, *request.step_requests)):
        raise TransientError(f"The code of job {name} is not at hand in this process.", "Run this again.")
    snapshot = _snapshot(request.code)
    if request.graph:
        data = _source(blobs, request.pipeline, request.assets["data"])
        document = pipeline_document(
            request, _snapshot, data, str(collected_from(request.pipeline, name) / "")
        )
        for node in document["jobs"].values():
            _add_identity(session, node, str(node.get("compute", request.compute.name)), [data["path"]])
    elif request.document is None:
        sources = {key: _source(blobs, request.pipeline, asset) for key, asset in request.assets.items()}
        if table := candidates_by_name(request.sweep):
            path = str(blobs.keep_record(request.pipeline, json.dumps(table)))
            sources[TABLE_INPUT] = {"type": "uri_file", "path": path}
        document = job_document(request, snapshot, sources)
    else:
        document = copy.deepcopy(request.document)
        document.get("trial", document).update({"code": snapshot} if snapshot else {})
    keep_modules(blobs, name, request, _staged)
    keep_to_one_run(document, None if request.bundled else code)
    document |= {
        "name": name,
        "display_name": document.get("display_name") or name,
        "tags": (document.get("tags") or {}) | request.tags | {PIPELINE_TAG: request.pipeline},
        "properties": (document.get("properties") or {})
        | store_record(blobs, request.pipeline, request.model_dump_json())
        | {NAME_PROPERTY: name, STEP_PROPERTY: request.step}
        | _git_remote(),
    }
    if str(document.get("type")).lower() == "spark":
        document["tags"] |= document["properties"]
    if JOB_KINDS[request.step].output == "parts":
        path = str(parts_of_job(request.pipeline, name) / "")
        document.setdefault("outputs", {})["parts"] = {"type": "uri_folder", "path": path, "mode": "upload"}
    if request.checkpoints:
        folder = folder_of(request.pipeline) / f"checkpoints/{request.checkpoints}"
        document["outputs"]["checkpoints"]["path"] = str(folder / "")
    if str(document.get("type", "command")).lower() in ("command", "sweep"):
        places = [*(document.get("inputs") or {}).values(), *(document.get("outputs") or {}).values()]
        paths = [str(each.get("path")) for each in places if isinstance(each, dict)]
        _add_identity(session, document, request.compute.name, paths)

    def send(client: MLClient) -> None:
        # Loaded for each try, since submitting changes the object.
        with silence_sdk():
            client.jobs.create_or_update(load_sdk_job(document, request.origin))

    retry_storage_call(lambda: session.call(f"submit the job {name}", send))


def _add_identity(session: Session, job: Document, compute: str, paths: list[str]) -> None:
    if not job.get("identity") and (
        identity := identity_for(session, compute.removeprefix("azureml:"), paths)
    ):
        job["identity"] = identity


def _snapshot(version: str) -> str | None:
    """None for no code."""
    return str(_staged(version)) if version and any(_staged(version).iterdir()) else None


def load_sdk_job(document: Document, origin: Path | None) -> Any:
    """The SDK's job. Paths start from the file `origin`."""
    with tempfile.TemporaryDirectory() as scratch:
        text = as_yaml(_with_pipelines_apart(document, Path(scratch)))
        return load_job(io.StringIO(text), relative_origin=str(origin) if origin else None)


def _with_pipelines_apart(fields: Document, folder: Path) -> Document:
    """The SDK writes a nested pipeline inline, but reads one only from a file."""
    steps = {}
    for name, step in fields["jobs"].items() if isinstance(fields.get("jobs"), dict) else ():
        if isinstance(step, dict) and isinstance(inner := step.get("component"), dict) and "jobs" in inner:
            text, file = as_yaml(_with_pipelines_apart(inner, folder)), folder / f"{uuid.uuid4().hex}.yml"
            file.write_text(text, encoding="utf-8")
            steps[name] = step | {"component": str(file)}
    return fields | {"jobs": fields["jobs"] | steps} if steps else fields


def check_loads(document: Document, origin: Path) -> None:
    try:
        with silence_sdk():
            load_sdk_job(document, origin)
    except Exception as error:
        # Each of the SDK's schemas raises errors of its own.
        cause = f"Azure ML's SDK refuses {origin.name}: {redacted(str(error))}"
        raise UsageError(cause, "Correct the file.") from None


def _git_remote() -> dict[str, str]:
    """The SDK adds the current folder's remote unless one is given, and hides a login only in https."""
    try:
        found = subprocess.run(
            ["git", "ls-remote", "--get-url"], capture_output=True, text=True, errors="replace", check=False
        )
    except OSError:
        return {}
    url = found.stdout.strip()
    bare = re.sub(r"(?<=://)(?!git@)[^/]*@|\?.*", "", url)
    return {} if bare == url else {"mlflow.source.git.repoURL": bare}


def _source(blobs: Blobs, pipeline: str, asset: Asset) -> Document:
    if asset.kind == "model":
        return {"type": "uri_folder", "path": str(whole_model(blobs, pipeline, asset.id) / "")}
    if asset.kind == "images":
        return {"type": "uri_folder", "path": str(place_of(images_of(asset.id)) / ""), "mode": "ro_mount"}
    if asset.kind == "answers":
        return {"type": "uri_folder", "path": str(outputs_of(blobs, asset.id) / ANSWERS_FOLDER / "")}
    if asset.kind == "output":
        job, _, file = asset.id.partition("/")
        return {"type": "uri_file", "path": str(outputs_of(blobs, job) / file)}
    paths = {
        # By its name, so that Studio shows which jobs used a version.
        "train": str(training_asset(pipeline, asset.id)),
        "holdout": f"{asset.uri}/{HOLDOUT_FILE}",
        "refit": f"{asset.uri}/{REFIT_FILE}",
        "schema": f"{asset.uri}/{SCHEMA_FILE}",
    }
    return {
        "type": "uri_folder" if asset.kind == "folder" else "uri_file",
        "path": paths.get(asset.kind, asset.id),
    }


@cache
def _staging() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="retrainer-code-")


def _staged(version: str) -> Path:
    return Path(_staging().name, version, "code")
