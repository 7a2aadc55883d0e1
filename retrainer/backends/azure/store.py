"""The store of bytes, in the workspace's storage."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from azure.storage.blob import ContainerClient

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import ForbiddenError, NotFoundError
from retrainer.backends.azure.client.session import Session
from retrainer.core.base.damage import note_once
from retrainer.core.records import Asset
from retrainer.core.spec.references import DatastorePath
from retrainer.core.workspace.listing import Stamp
from retrainer.core.workspace.store import Key, Store


def place_of(key: Key) -> DatastorePath:
    # The first is the data collector's default, to which a system-assigned identity may write with no role.
    area = (
        DatastorePath("workspaceblobstore", f"modelDataCollector/{key.owner}")
        if key.area == "collected"
        else folder_of(key.owner) / key.area
    )
    return area / key.path if key.path else area


class AzureStore(Store):
    def __init__(self, session: Session) -> None:
        self._blobs, self._refusing = Blobs(session), set[Key]()

    def get(self, key: Key) -> bytes | None:
        with suppress(NotFoundError):
            return self._blobs.read(place_of(key))
        return None

    def put(self, key: Key, content: bytes | Path, *, private: bool = False) -> None:
        self._blobs.upload(place_of(key), content, replace=True)

    def create(self, key: Key, content: bytes) -> None:
        def write(container: ContainerClient) -> None:
            # The loser of a race gets an error that is retried, and then finds the file.
            if not (blob := container.get_blob_client(place_of(key).path)).exists():
                blob.upload_blob(content, overwrite=False)

        self._blobs.call(place_of(key), "write", write)

    def list(self, folder: Key) -> dict[str, Stamp]:
        found = self._blobs.under(place_of(folder))
        return {
            name: Stamp(str(blob.etag), written=blob.last_modified.timestamp())
            for name, blob in found.items()
        }

    def delete(self, key: Key) -> None:
        """A datastore's signature need not allow it."""
        folder = key._replace(path=key.path.partition("/")[0] if key.area == "monitor" else "")
        try:
            if folder not in self._refusing:
                self._blobs.delete(place_of(key))
        except ForbiddenError:
            self._refusing.add(folder)
            note_once(
                f"Old files stay in {place_of(folder)}, since deleting is refused. "
                "Give the storage a lifecycle rule."
            )

    def asset(self, key: Key, kind: Literal["file", "folder"]) -> Asset:
        return Asset(kind=kind, id=str(place_of(key) / "" if kind == "folder" else place_of(key)))
