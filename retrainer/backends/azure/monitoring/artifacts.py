"""What a job leaves in storage: its log, its model and its other outputs."""

import re
from pathlib import PurePosixPath

from retrainer.backends.azure.client.blobs import Blobs
from retrainer.backends.azure.submission.command_quoting import OUTPUTS
from retrainer.core.spec.references import DatastorePath

# One process; the first of several; a sweep; the first of ten or more.
_LOGS = (
    "user_logs/std_log.txt",
    "user_logs/std_log_process_0.txt",
    "azureml-logs/hyperdrive.txt",
    "user_logs/std_log_process_00.txt",
)
_BUILD_LOG = "azureml-logs/20_image_build_log.txt"


def artifacts_of(job: str) -> DatastorePath:
    return DatastorePath("workspaceartifactstore", f"ExperimentRun/dcid.{job}")


def model_folder(blobs: Blobs, job: str) -> str | None:
    """Where in its artifacts a job's model is: under outputs/model, else the last that it logged."""
    saved = {
        PurePosixPath(name).parent: blob.last_modified
        for name, blob in blobs.under(artifacts_of(job)).items()
        if name.endswith("/MLmodel")
    }
    # MLflow 2 keeps a second MLmodel in a model's metadata folder.
    outermost = [folder for folder in saved if not saved.keys() & set(folder.parents)]
    placed = [folder for folder in outermost if folder.is_relative_to(f"{OUTPUTS}/model")]
    logged = [folder for folder in outermost if not folder.is_relative_to(OUTPUTS)]
    models = placed or logged

    def when(folder: PurePosixPath) -> tuple[object, ...]:
        # Outputs are uploaded together at the end, so only MLflow's own stamp says which was saved last.
        text = blobs.read_own(artifacts_of(job) / f"{folder}/MLmodel") if len(models) > 1 else b""
        stamp = re.search(rb"utc_time_created: '?([0-9][^'\n]*)", text)
        return stamp[1] if stamp else b"", saved[folder], folder

    found = max(models, key=when, default=None)
    return str(found) if found else None


def read_log(blobs: Blobs, job: str, offset: int, *, finished: bool) -> tuple[str, int]:
    """A job that ended before its command began has only the log of its image's build."""
    for name in (*_LOGS, *([_BUILD_LOG] if finished else [])):
        path = artifacts_of(job) / name
        if blob := blobs.properties(path):
            start = max(0, blob.size + offset) if offset < 0 else offset
            raw = blobs.read(path, start, blob.size - start) if start < blob.size else b""
            if not finished:
                # Leave a line that is still being written for the next call.
                raw = raw[: max(raw.rfind(b"\n"), raw.rfind(b"\r")) + 1]
            return raw.decode(errors="replace"), start + len(raw)
    return "", max(0, offset)
