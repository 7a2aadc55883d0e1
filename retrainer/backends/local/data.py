"""Immutable data versions, named by their bytes, and the datasets prepared from them."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from retrainer.backends.local.state import checksums
from retrainer.backends.local.state.checksums import damaged_files, is_whole, mend
from retrainer.backends.local.state.layout import Layout
from retrainer.core.data.preparation import dataset_from, dataset_id, unread_dataset, version_of
from retrainer.core.data.snapshots import copy_data, prepare_dataset
from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, Preparation, Task
from retrainer.core.system.damage import damaged, reading
from retrainer.training.common.errors import InputError
from retrainer.training.common.files import LABELS_FILE, SUMMARY_FILE
from retrainer.training.reader.parts import Source, is_single, path_of


def ensure_data(
    layout: Layout,
    source: Source,
    preparation: Preparation,
    task: Task | None,
    holdout: Path | str | None = None,
) -> Dataset:
    version = version_of(source)
    if is_whole(layout, layout.data / version) and (known := _stored(layout, version, preparation, task)):
        return known
    with layout.staged() as snapshot, layout.staged() as parts:
        dataset = prepare_dataset(
            copy_data(source, snapshot, version), parts, version, preparation, task, holdout
        )
        for file in (*snapshot.rglob("*"), *parts.iterdir()):
            if file.is_file():
                file.chmod(0o444)
        checksums.store(layout, snapshot, layout.data / version)
        checksums.store(layout, parts, layout.datasets / dataset.id)
    return dataset


def preview_data(
    layout: Layout, path: Path, preparation: Preparation, task: Task | None, holdout: Path | str | None = None
) -> Dataset:
    version = version_of(path)
    with tempfile.TemporaryDirectory() as scratch:
        known = _stored(layout, version, preparation, task)
        return known or prepare_dataset(path, Path(scratch), version, preparation, task, holdout)


def opaque_data(layout: Layout, source: Source, *, store: bool) -> Dataset:
    version, single = version_of(source, whole=True), is_single(path_of(source))
    folder = layout.data / version
    reused = is_whole(layout, folder)
    if store and not reused:
        with layout.staged() as snapshot:
            copy_data(source, snapshot, version, whole=True)
            checksums.store(layout, snapshot, folder)
    # The same bytes may have been stored under another name.
    stored = f"{version}/{next(folder.iterdir()).name}" if single and folder.exists() else version
    return unread_dataset(version, source=stored, is_folder=not single, reused=reused)


def holdout_labels(layout: Layout, data: Dataset) -> list[str]:
    with reading(dataset_file(layout, data, LABELS_FILE)) as file:
        return list(json.loads(file.read_bytes()))


def dataset_file(layout: Layout, data: Dataset, name: str) -> Path:
    folder = layout.datasets / data.id
    if (file := folder / name) in damaged_files(layout, folder):
        restore_dataset(layout, data)
        if file in damaged_files(layout, folder):
            raise damaged(file)
    return file


def restore_dataset(layout: Layout, data: Dataset) -> None:
    """Prepares its damaged files again from the snapshot, as far as that gives the same bytes."""
    folder, snapshot = layout.datasets / data.id, layout.data / data.version
    if not (data.id and damaged_files(layout, folder) and is_whole(layout, snapshot)):
        return
    first = next(snapshot.iterdir())
    source = first if first.is_file() and version_of(first) == data.version else snapshot
    with layout.staged() as parts, suppress(InputError, UsageError):
        prepare_dataset(source, parts, data.version, data.preparation, data.task)
        mend(layout, folder, [parts])


def _stored(layout: Layout, version: str, preparation: Preparation, task: Task | None) -> Dataset | None:
    if not is_whole(layout, folder := layout.datasets / dataset_id(version, preparation)):
        return None
    with reading(folder / SUMMARY_FILE, "Delete its folder, and the next run prepares it again.") as file:
        return dataset_from(json.loads(file.read_bytes()), version, preparation, task, reused=True)
