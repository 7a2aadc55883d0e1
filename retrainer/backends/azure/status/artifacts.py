"""What a job leaves in storage: its log, its model and its other outputs.

When Azure restarts a job that lost its node, it may put the new log and outputs in a `retry_NNN` subfolder.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.documents import OUTPUTS
from retrainer.core.jobs.polling import LOG_PAGE_BYTES, whole_lines
from retrainer.core.spec.references import DatastorePath

# Of one process, or of the first of several.
_USER_LOG = re.compile(r"(?:retry_(\d+)/)?std_log(?:_process_0+)?\.txt")
_SWEEP_LOG, BUILD_LOG = "hyperdrive.txt", "20_image_build_log.txt"


def artifacts_of(job: str) -> DatastorePath:
    return DatastorePath("workspaceartifactstore", f"ExperimentRun/dcid.{job}")


def outputs_of(blobs: Blobs, job: str) -> DatastorePath:
    """The ./outputs folder of the job's last start."""
    folder = artifacts_of(job)
    return folder / _last_outputs(f"{OUTPUTS}/{name}" for name in blobs.under(folder / OUTPUTS))


def collected_from(pipeline: str, job: str) -> DatastorePath:
    """What stands for the artifacts of a spec's pipeline job, and holds its model."""
    return folder_of(pipeline) / f"collected/{job}"


def model_folder(blobs: Blobs, artifacts: DatastorePath) -> str | None:
    """Where in its artifacts a job's model is: under outputs/model, else the last that it logged."""
    files = blobs.under(artifacts)
    saved = {
        PurePosixPath(name).parent: blob.last_modified
        for name, blob in files.items()
        if name.endswith("/MLmodel")
    }
    # MLflow 2 keeps a second MLmodel in a model's metadata folder.
    outermost = [folder for folder in saved if not saved.keys() & set(folder.parents)]
    placed = [folder for folder in outermost if folder.is_relative_to(f"{_last_outputs(files)}/model")]
    logged = [folder for folder in outermost if not folder.is_relative_to(OUTPUTS)]
    models = placed or logged

    def when(folder: PurePosixPath) -> tuple[object, ...]:
        # Outputs are uploaded together at the end, so only MLflow's own stamp says which was saved last.
        text = blobs.read_own(artifacts / f"{folder}/MLmodel") if len(models) > 1 else b""
        stamp = re.search(rb"utc_time_created: '?([0-9][^'\n]*)", text)
        return stamp[1] if stamp else b"", saved[folder], folder

    found = max(models, key=when, default=None)
    return str(found) if found else None


def read_log(
    blobs: Blobs, job: str, offset: int, *, finished: bool, steps: Sequence[str] = ()
) -> tuple[str, int]:
    """The logs of all its starts, or of a pipeline's steps, read as one file."""
    files = [file for each in steps or [job] for file in _log_files(blobs, each, finished=finished)]
    length = sum(size for _, size in files)
    if not length:
        return "", max(0, offset)
    # A restart may also overwrite the log, which then is shorter than what has been read.
    start = max(0, length + offset) if offset < 0 else offset if offset <= length else 0
    raw, skip = b"", start
    for path, size in files:
        if skip < size and len(raw) < LOG_PAGE_BYTES:
            raw += blobs.read(path, skip, min(size - skip, LOG_PAGE_BYTES - len(raw)))
        skip = max(0, skip - size)
    raw = whole_lines(raw, growing=not finished)
    return raw.decode(errors="replace"), start + len(raw)


def _log_files(blobs: Blobs, job: str, *, finished: bool) -> list[tuple[DatastorePath, int]]:
    """With their sizes. A job that ended before its command began has only the log of its image's build."""
    files = blobs.under(folder := artifacts_of(job) / "user_logs")
    starts = {int(match[1] or 0): name for name in files if (match := _USER_LOG.fullmatch(name))}
    names = [starts[number] for number in sorted(starts)]
    if not names:
        files = blobs.under(folder := artifacts_of(job) / "azureml-logs")
        names = [name for name in ([_SWEEP_LOG, BUILD_LOG] if finished else [_SWEEP_LOG]) if name in files][
            :1
        ]
    return [(folder / name, files[name].size) for name in names]


def _last_outputs(artifacts: Iterable[str]) -> str:
    found = (re.match(rf"{OUTPUTS}/retry_(\d+)(?=/)", name) for name in artifacts)
    last = max(filter(None, found), key=lambda match: int(match[1]), default=None)
    return last[0] if last else OUTPUTS
