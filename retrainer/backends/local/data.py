"""Immutable data versions, named by their bytes, and the datasets prepared from them."""

import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from retrainer.backends.local.state import checksums
from retrainer.backends.local.state.checksums import damaged_files, is_whole, mend
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.packing import unpack
from retrainer.core.base.damage import damaged, reading
from retrainer.core.data.local_table import LocalTable, copy_data
from retrainer.core.data.preparation import dataset_from, dataset_id, roles_of, unread_dataset, version_of
from retrainer.core.records import Dataset
from retrainer.programs.common.errors import InputError
from retrainer.programs.common.files import SUMMARY_FILE
from retrainer.programs.reader.parts import Source, is_single, path_of


def ensure_data(layout: Layout, table: LocalTable) -> Dataset:
    if is_whole(layout, layout.data / table.version) and (known := _stored(layout, table)):
        return known
    with layout.staged() as snapshot, layout.staged() as parts:
        dataset = table.prepare(copy_data(table.source, snapshot, table.version), parts)
        for file in (*snapshot.rglob("*"), *parts.iterdir()):
            if file.is_file():
                file.chmod(0o444)
        reused = is_whole(layout, layout.datasets / dataset.id)
        checksums.store(layout, snapshot, layout.data / table.version)
        checksums.store(layout, parts, layout.datasets / dataset.id)
    return dataset.model_copy(update={"reused": reused})


def preview_data(layout: Layout, table: LocalTable) -> Dataset:
    if known := _stored(layout, table):
        return known
    with tempfile.TemporaryDirectory() as scratch:
        dataset = table.prepare(path_of(table.source), Path(scratch))
    return dataset.model_copy(update={"reused": is_whole(layout, layout.datasets / dataset.id)})


def opaque_data(layout: Layout, source: Source, *, store: bool) -> Dataset:
    version, single = version_of(source, whole=True), is_single(path_of(source))
    folder = layout.data / version
    unpack(layout, folder)
    reused = is_whole(layout, folder)
    if store and not reused:
        with layout.staged() as snapshot:
            copy_data(source, snapshot, version, whole=True)
            checksums.store(layout, snapshot, folder)
    # The same bytes may have been stored under another name.
    stored = f"{version}/{next(folder.iterdir()).name}" if single and folder.exists() else version
    return unread_dataset(version, source=stored, is_folder=not single, reused=reused)


def dataset_file(layout: Layout, data: Dataset, name: str) -> Path:
    unpack(layout, file := (folder := layout.datasets / data.id) / name)
    if file in damaged_files(layout, folder):
        restore_dataset(layout, data)
        if file in damaged_files(layout, folder):
            raise damaged(file)
    return file


def restore_dataset(layout: Layout, data: Dataset) -> None:
    """Prepares its damaged files again from the snapshot, as far as that gives the same bytes."""
    folder, snapshot = layout.datasets / data.id, layout.data / data.version
    if not (data.id and damaged_files(layout, folder)):
        return
    unpack(layout, snapshot)
    if not is_whole(layout, snapshot):
        return
    first = next(snapshot.iterdir())
    source = first if first.is_file() and version_of(first) == data.version else snapshot
    # Imported here because pandas is slow to load.
    from retrainer.programs.prepare.pipeline import prepare

    preparation = data.preparation
    roles = replace(roles_of(preparation), cutoff=data.trained_until)
    with layout.staged() as parts, suppress(InputError):
        prepare(source, parts, preparation.reading, roles, preparation.rule.fraction)
        mend(layout, folder, [parts])


def _stored(layout: Layout, table: LocalTable) -> Dataset | None:
    if (preparation := table.preparation) is None:
        return None
    if not is_whole(layout, folder := layout.datasets / dataset_id(table.version, preparation)):
        return None
    unpack(layout, folder / SUMMARY_FILE)
    with reading(folder / SUMMARY_FILE, "Delete its folder, and the next run prepares it again.") as file:
        return dataset_from(
            json.loads(file.read_bytes()), table.version, preparation, table.task, reused=True
        )
