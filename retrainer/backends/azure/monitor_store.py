"""The prediction log in the workspace's storage, and what monitoring has found in it."""

import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from azure.storage.blob import BlobProperties

from retrainer.backends.azure.assets.remote_data import NoDataError, RemoteData
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import ForbiddenError, NotFoundError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.resources import reader_environment
from retrainer.backends.azure.storage_format import prediction_log_of
from retrainer.core.data.preparation import version_of
from retrainer.core.data.snapshots import copy_data
from retrainer.core.monitoring.store import Files, label_files, version_in
from retrainer.core.records import Asset, Environment
from retrainer.core.spec import Spec
from retrainer.core.spec.references import DatastorePath
from retrainer.core.system.damage import note_once
from retrainer.training.reader.table_formats import newest_commit


class AzureMonitorStore:
    def __init__(self, session: Session) -> None:
        self._session, self._blobs = session, Blobs(session)

    def add(self, spec: Spec, file: Path) -> None:
        self._blobs.upload(prediction_log_of(spec.name) / file.name, file)

    def remove_expired(self, spec: Spec) -> None:
        assert spec.monitor is not None
        oldest = datetime.now(UTC) - timedelta(seconds=spec.monitor.retain_seconds)
        for folder in _places(spec).values():
            self._delete(
                folder, [name for name, blob in self._ours(folder).items() if blob.last_modified < oldest]
            )

    def log(self, spec: Spec) -> dict[str, Files]:
        return {
            place: Files(
                Asset(kind="folder", id=str(folder / "")), {n: str(b.etag) for n, b in found.items()}
            )
            for place, folder in _places(spec).items()
            if (found := self._ours(folder))
        }

    def labels(self, spec: Spec, path: Path | str) -> Files | None:
        if isinstance(path, Path):
            return self._uploaded(spec, path)
        try:
            source = RemoteData(self._session).resolve(path)
        except NoDataError:
            return None
        files = sorted(source.files.items(), key=lambda each: each[1].written)
        return Files(source.asset, {name: stamp.version for name, stamp in files} or {"": source.version})

    def environment(self, spec: Spec) -> Environment:
        return reader_environment(self._session, spec)

    def read_findings(self, name: str) -> bytes | None:
        try:
            return self._blobs.read(_findings_of(name))
        except NotFoundError:
            return None

    def write_findings(self, name: str, text: str) -> None:
        path = _findings_of(name)
        self._blobs.call(
            path, "write", lambda container: container.upload_blob(path.path, text.encode(), overwrite=True)
        )

    def _uploaded(self, spec: Spec, path: Path) -> Files | None:
        """Each file is sent once, and its copy is deleted when the file changes or goes."""
        folder = folder_of(spec.name) / "monitor/labels"
        there = self._blobs.under(folder)
        with tempfile.TemporaryDirectory() as scratch:
            if newest_commit(found := label_files(path)):
                found = label_files(copy_data(path, Path(scratch), version_of(path)))
            # With their folders, which may name columns.
            files = {f"{version_of(file)}/{name or file.name}": file for name, file in found.items()}
            self._blobs.upload_all(folder, {name: file for name, file in files.items() if name not in there})
        self._delete(folder, there.keys() - files.keys())
        return Files(Asset(kind="folder", id=str(folder / "")), dict.fromkeys(files, "")) if files else None

    def _delete(self, folder: DatastorePath, names: Iterable[str]) -> None:
        """A datastore's signature need not allow it."""
        try:
            for name in names:
                self._blobs.delete(folder / name)
        except ForbiddenError:
            note_once(
                f"Old files stay in {folder}, since deleting is refused. Give the storage a lifecycle rule."
            )

    def _ours(self, folder: DatastorePath) -> dict[str, BlobProperties]:
        """Another deployment of the same endpoint may collect data of its own."""
        return {name: blob for name, blob in self._blobs.under(folder).items() if version_in(name)}


def _places(spec: Spec) -> dict[str, DatastorePath]:
    places = {"files": prediction_log_of(spec.name)}
    if spec.deploy.online:
        # Azure's default, to which a system-assigned identity may write with no further role.
        endpoint = spec.deploy.name_of("online", spec.name)
        places["collected"] = DatastorePath("workspaceblobstore", f"modelDataCollector/{endpoint}")
    return places


def _findings_of(name: str) -> DatastorePath:
    return folder_of(name) / "monitor/findings.json"
