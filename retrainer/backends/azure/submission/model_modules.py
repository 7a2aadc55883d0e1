"""Adds a script's modules to its model, and a pipeline's prepare steps.

Azure keeps a job's outputs as they are, so that makes a copy.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.status.artifacts import artifacts_of, collected_from, model_folder
from retrainer.core.base.atomic_files import files_under
from retrainer.core.code.model_modules import add_modules, modules_of
from retrainer.core.code.prepared_model import with_preparation, write_steps
from retrainer.core.errors import JobError
from retrainer.core.jobs.table import saves_model
from retrainer.core.records import JobRequest
from retrainer.core.spec.references import DatastorePath

_DESCRIPTION = "MLmodel"


def keep_modules(blobs: Blobs, job: str, request: JobRequest, snapshot: Callable[[str], Path]) -> None:
    """Before the job is submitted, since its code may have changed by the time that its model is needed."""
    if not saves_model(request.step) or request.bundled:
        return
    saver = request.model_step
    if found := modules_of(snapshot(saver.code), saver.command):
        blobs.upload_all(folder_of(request.pipeline) / f"modules/{job}", found)
    if request.graph and request.graph.prepare:
        with tempfile.TemporaryDirectory() as scratch:
            write_steps(Path(scratch), request.graph, snapshot)
            blobs.upload_all(folder_of(request.pipeline) / f"prepare/{job}", files_under(Path(scratch)))


def whole_model(blobs: Blobs, pipeline: str, job: str) -> DatastorePath:
    """Where the model of a job or a trial is, with all that it must carry."""
    roots = (artifacts_of(job), collected_from(pipeline, job))
    saved = next((root / folder for root in roots if (folder := model_folder(blobs, root))), None)
    if saved is None:
        raise JobError(f"The model of job {job} is no longer in the workspace's storage.")
    home, (sweep, _, number) = folder_of(pipeline), job.rpartition("_")
    copy = home / f"models/{job}"
    kept = {
        "modules": home / f"modules/{sweep if number.isdecimal() else job}",
        "steps": home / f"prepare/{job}",
    }
    if not (kept := {name: each for name, each in kept.items() if blobs.under(each)}):
        return saved
    if not blobs.properties(copy / _DESCRIPTION):
        with tempfile.TemporaryDirectory() as scratch:
            for name, each in (kept | {"model": saved}).items():
                blobs.download_all(each, Path(scratch, name))
            model = Path(scratch, "model")
            if "modules" in kept:
                add_modules(model, files_under(Path(scratch, "modules")))
            if "steps" in kept:
                with_preparation(model, Path(scratch, "steps"))
            files = files_under(model)
            description = files.pop(_DESCRIPTION)
            blobs.upload_all(copy, files)
            # Last, since it marks the copy as whole.
            blobs.upload(copy / _DESCRIPTION, description)
    return copy
