"""How retrainer marks what it stores in a workspace, and the version of that format."""

from collections.abc import Mapping
from typing import Any

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.core.records.base import require_format
from retrainer.core.spec.references import DatastorePath, Reference, datastore_path

# Covers these properties, the assets' names, and the files under retrainer/ in the workspace's storage.
FORMAT = 1
# Properties, since people edit tags.
FORMAT_PROPERTY = "retrainer.format"
RECORD_PROPERTY = "retrainer.record"
NAME_PROPERTY = "retrainer.name"
STEP_PROPERTY = "retrainer.step"
PIPELINE_TAG = "retrainer.pipeline"
DEFAULT_SIZE_TAG = "retrainer.default_size"


def marks_of(job: Any) -> Mapping[str, str]:
    """Where a job keeps those. The SDK sends no properties for a Spark job or a batch endpoint's job."""
    in_tags = job.type == "spark" or (job.tags or {}).get(STEP_PROPERTY) == "batch"
    return (job.tags if in_tags else job.properties) or {}


def store_record(blobs: Blobs, pipeline: str, text: str) -> dict[str, str]:
    """Keeps a job's request or a model's lineage. Returns the properties that lead to it."""
    return {FORMAT_PROPERTY: str(FORMAT), RECORD_PROPERTY: str(blobs.keep_record(pipeline, text))}


def stored_record(blobs: Blobs, owner: str, properties: Mapping[str, str]) -> bytes:
    require_format(owner, int(properties[FORMAT_PROPERTY]), FORMAT)
    path = datastore_path(properties[RECORD_PROPERTY])
    assert path is not None
    return blobs.record(path)


def training_asset(pipeline: str, dataset: str) -> Reference:
    return Reference(f"retrainer-{pipeline}-train", dataset)


def parts_of_job(pipeline: str, job: str) -> DatastorePath:
    return folder_of(pipeline) / f"prepared/{job}"
