"""Data assets, one version for each content. A dataset exists once its training part is an asset."""

import json
import tempfile
from pathlib import Path

from azure.ai.ml.entities import Data

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.storage_format import training_asset
from retrainer.core.data.local_table import LocalTable, copy_data
from retrainer.core.data.preparation import (
    dataset_from,
    dataset_id,
    source_of,
    unread_dataset,
    version_of,
)
from retrainer.core.records import Dataset, Preparation, Task
from retrainer.core.spec import Spec
from retrainer.core.spec.references import DatastorePath, Reference, datastore_path
from retrainer.programs.common.files import SUMMARY_FILE, TRAIN_FILE
from retrainer.programs.reader.parts import Pinned, Source, is_single, parts_of, path_of


class Datasets:
    def __init__(self, session: Session) -> None:
        self._session, self._blobs = session, Blobs(session)

    def ensure_uploaded(self, spec: Spec, table: LocalTable) -> Dataset:
        """For data on this machine, which is prepared here too."""
        original = self._original(spec, table.version, table.source)
        if known := self.stored(spec, table.version, table.preparation, table.task, str(original)):
            return known
        with tempfile.TemporaryDirectory() as snapshot, tempfile.TemporaryDirectory() as parts:
            copy = copy_data(table.source, Path(snapshot), table.version)
            dataset = table.prepare(copy, Path(parts))
            if known := self.stored(spec, table.version, dataset.preparation, table.task, str(original)):
                return known
            if self.find(original) is None:
                self._upload(spec, original, copy)
            folder = folder_of(spec.name) / f"datasets/{dataset.id}"
            self._blobs.upload_all(folder, parts_of(Path(parts)))
        return self.register(spec, dataset.model_copy(update={"source": str(original), "uri": str(folder)}))

    def preview_uploaded(self, spec: Spec, table: LocalTable) -> Dataset:
        if known := self.stored(spec, table.version, table.preparation, table.task, ""):
            return known
        with tempfile.TemporaryDirectory() as parts:
            dataset = table.prepare(path_of(table.source), Path(parts))
        return self.stored(spec, table.version, dataset.preparation, table.task, "") or dataset

    def opaque(self, spec: Spec, pinned: Pinned | None, *, store: bool) -> Dataset:
        path, source = spec.data.local, source_of(spec, pinned)
        version = version_of(source, whole=True)
        original = self._original(spec, version, source)
        reused = self.find(original) is not None
        if store and not reused:
            with tempfile.TemporaryDirectory() as snapshot:
                self._upload(spec, original, copy_data(source, Path(snapshot), version, whole=True))
        return unread_dataset(version, source=str(original), is_folder=not is_single(path), reused=reused)

    def _original(self, spec: Spec, version: str, source: Source) -> Reference:
        """An asset's type is fixed, so a file that becomes a folder, or the reverse, needs another."""
        name, kind = f"retrainer-{spec.name}-data", "file" if is_single(path_of(source)) else "folder"
        first = self.find(Reference(name, version)) or self.find(Reference(name, None))
        return Reference(name if first is None or first.type == f"uri_{kind}" else f"{name}-{kind}", version)

    def _upload(self, spec: Spec, original: Reference, copy: Path) -> None:
        folder = folder_of(spec.name) / f"data/{original.version}"
        self._blobs.upload_all(folder, parts_of(copy, whole=True))
        self._register(spec, original, folder / ("" if copy.is_dir() else copy.name))

    def stored(
        self, spec: Spec, version: str, preparation: Preparation | None, task: Task | None, source: str
    ) -> Dataset | None:
        if preparation is None:
            return None
        asset = self.find(training_asset(spec.name, dataset_id(version, preparation)))
        train = datastore_path(str(asset.path)) if asset else None
        if train is None:
            return None
        folder = DatastorePath(train.datastore, train.path.rpartition("/")[0])
        summary = json.loads(self._blobs.read_own(folder / SUMMARY_FILE))
        return dataset_from(summary, version, preparation, task, reused=True, source=source, uri=str(folder))

    def register(self, spec: Spec, dataset: Dataset) -> Dataset:
        reference = training_asset(spec.name, dataset.id)
        if self.find(reference) is None:
            self._register(
                spec, reference, _folder(dataset) / TRAIN_FILE, f"The training part of {dataset.source}."
            )
        return dataset

    def read_part(self, dataset: Dataset, name: str, length: int | None = None) -> bytes:
        return self._blobs.read_own(_folder(dataset) / name, length)

    def find(self, reference: Reference) -> Data | None:
        label = None if reference.version else "latest"
        return self._session.find(
            f"read {reference}", lambda c: c.data.get(reference.name, reference.version, label)
        )

    def _register(
        self, spec: Spec, reference: Reference, path: DatastorePath, description: str | None = None
    ) -> None:
        kind = "uri_folder" if path.path.endswith("/") else "uri_file"
        fields = {"type": kind, "path": str(path), "description": description, "tags": spec.tags}
        self._session.create(
            f"register {reference}",
            lambda c: c.data.create_or_update(Data(name=reference.name, version=reference.version, **fields)),  # type: ignore[arg-type]
            exists=lambda: self.find(reference),
        )


def _folder(dataset: Dataset) -> DatastorePath:
    folder = datastore_path(dataset.uri)
    assert folder is not None
    return folder
