"""Adds a script's modules to its model. Azure keeps a job's outputs as they are, so that makes a copy."""

import tempfile
from pathlib import Path

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.status.artifacts import artifacts_of
from retrainer.core.base.atomic_files import files_under
from retrainer.core.code.model_modules import add_modules, modules_of
from retrainer.core.jobs.table import saves_model
from retrainer.core.records import JobRequest
from retrainer.core.spec.references import DatastorePath

_DESCRIPTION = "MLmodel"


def keep_modules(blobs: Blobs, job: str, request: JobRequest, code: Path) -> None:
    """Before the job is submitted, since its code may have changed by the time that its model is needed."""
    if saves_model(request.step) and not request.bundled and (found := modules_of(code, request.command)):
        blobs.upload_all(folder_of(request.pipeline) / f"modules/{job}", found)


def copy_with_modules(blobs: Blobs, pipeline: str, job: str, folder: str) -> DatastorePath | None:
    """`folder` holds the model among a job's or a trial's artifacts. None if its script imports no module."""
    copy, sweep = folder_of(pipeline) / f"models/{job}", job.rpartition("_")[0]
    trial = job.rpartition("_")[2].isdecimal()
    if not blobs.under(kept := folder_of(pipeline) / f"modules/{sweep if trial else job}"):
        return None
    if not blobs.properties(copy / _DESCRIPTION):
        with tempfile.TemporaryDirectory() as scratch:
            blobs.download_all(artifacts_of(job) / folder, model := Path(scratch, "model"))
            blobs.download_all(kept, modules := Path(scratch, "modules"))
            add_modules(model, files_under(modules))
            files = files_under(model)
            description = files.pop(_DESCRIPTION)
            blobs.upload_all(copy, files)
            # Last, since it marks the copy as whole.
            blobs.upload(copy / _DESCRIPTION, description)
    return copy
