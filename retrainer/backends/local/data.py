"""Immutable data versions, named by their bytes, and the datasets prepared from them."""

import json
import tempfile
from pathlib import Path

from retrainer.backends.local.state.layout import Layout
from retrainer.core.data.preparation import dataset_from, dataset_id, unread_dataset, version_of
from retrainer.core.data.snapshots import copy_data, prepare_dataset
from retrainer.core.records import Dataset, Preparation, Task
from retrainer.core.system.atomic_files import publish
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
    if (layout.data / version).exists() and (known := _stored(layout, version, preparation, task)):
        return known
    with layout.staged() as snapshot, layout.staged() as parts:
        dataset = prepare_dataset(
            copy_data(source, snapshot, version), parts, version, preparation, task, holdout
        )
        for file in (*snapshot.rglob("*"), *parts.iterdir()):
            if file.is_file():
                file.chmod(0o444)
        publish(snapshot, layout.data / version)
        publish(parts, layout.datasets / dataset.id)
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
    reused = folder.exists()
    if store and not reused:
        with layout.staged() as snapshot:
            copy_data(source, snapshot, version, whole=True)
            publish(snapshot, folder)
    # The same bytes may have been stored under another name.
    stored = f"{version}/{next(folder.iterdir()).name}" if single and folder.exists() else version
    return unread_dataset(version, source=stored, is_folder=not single, reused=reused)


def holdout_labels(layout: Layout, data: Dataset) -> list[str]:
    return list(json.loads((layout.datasets / data.id / LABELS_FILE).read_bytes()))


def _stored(layout: Layout, version: str, preparation: Preparation, task: Task | None) -> Dataset | None:
    summary = layout.datasets / dataset_id(version, preparation) / SUMMARY_FILE
    if not summary.exists():
        return None
    return dataset_from(json.loads(summary.read_bytes()), version, preparation, task, reused=True)
