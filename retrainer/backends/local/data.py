"""Immutable data versions, named by their bytes, and the datasets prepared from them."""

import json
import tempfile
from pathlib import Path

from retrainer.backends.local.layout import Layout
from retrainer.core.datasets import dataset_from, dataset_id
from retrainer.core.files import publish
from retrainer.core.records import Dataset, Preparation, Task
from retrainer.core.snapshots import copy_data, prepared, version_of
from retrainer.training.files import LABELS_FILE, SUMMARY_FILE


def ensure_data(layout: Layout, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
    version = version_of(path)
    if (layout.data / version).exists() and (known := _stored(layout, version, preparation, task)):
        return known
    with layout.staged() as snapshot, layout.staged() as parts:
        dataset = prepared(copy_data(path, snapshot, version), parts, version, preparation, task)
        for file in (*snapshot.rglob("*"), *parts.iterdir()):
            if file.is_file():
                file.chmod(0o444)
        publish(snapshot, layout.data / version)
        publish(parts, layout.datasets / dataset.id)
    return dataset


def preview_data(layout: Layout, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
    version = version_of(path)
    with tempfile.TemporaryDirectory() as scratch:
        known = _stored(layout, version, preparation, task)
        return known or prepared(path, Path(scratch), version, preparation, task)


def holdout_labels(layout: Layout, data: Dataset) -> list[str]:
    return list(json.loads((layout.datasets / data.id / LABELS_FILE).read_bytes()))


def _stored(layout: Layout, version: str, preparation: Preparation, task: Task | None) -> Dataset | None:
    summary = layout.datasets / dataset_id(version, preparation) / SUMMARY_FILE
    if not summary.exists():
        return None
    return dataset_from(json.loads(summary.read_bytes()), version, preparation, task, reused=True)
