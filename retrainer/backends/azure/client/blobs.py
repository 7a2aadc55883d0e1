"""The workspace's storage, by datastore path."""

import hashlib
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from operator import methodcaller
from pathlib import Path
from typing import TypeVar

from azure.ai.ml.entities import Datastore
from azure.storage.blob import BlobProperties, ContainerClient

from retrainer.backends.azure.client.errors import ForbiddenError, NotFoundError
from retrainer.backends.azure.client.session import Session, retry_storage_call
from retrainer.core.errors import RetrainerError, TransientError, UsageError
from retrainer.core.spec.references import DatastorePath

T = TypeVar("T")

THREADS = 8
# A datastore's signature lasts an hour.
_SIGNATURE_SECONDS = 1200


class NotBlobStorageError(UsageError):
    pass


def folder_of(pipeline: str) -> DatastorePath:
    """Where all that retrainer stores for a spec goes."""
    return DatastorePath("workspaceblobstore", f"retrainer/{pipeline}")


class Blobs:
    def __init__(self, session: Session) -> None:
        self._session = session

    def under(self, folder: DatastorePath) -> dict[str, BlobProperties]:
        """Each file below a folder, by its path from there."""
        prefix = (folder / "").path
        found = self.call(
            folder,
            "list",
            lambda container: list(container.list_blobs(name_starts_with=prefix, include=["metadata"])),
        )
        return {blob.name.removeprefix(prefix): blob for blob in found if _is_file(blob)}

    def properties(self, path: DatastorePath) -> BlobProperties | None:
        """None unless this is a file."""
        self._container(path)
        try:
            blob = self.call(path, "read", lambda c: c.get_blob_client(path.path).get_blob_properties())
        except NotFoundError:
            return None
        return blob if _is_file(blob) else None

    def read(self, path: DatastorePath, offset: int | None = None, length: int | None = None) -> bytes:
        return self.call(path, "read", lambda c: c.download_blob(path.path, offset, length).readall())

    def read_own(self, path: DatastorePath, length: int | None = None) -> bytes:
        """A file that retrainer wrote and still relies on, or its start."""
        try:
            return self.read(path, 0, length) if length else self.read(path)
        except NotFoundError:
            raise RetrainerError(
                f"{path} is missing from the workspace's storage.",
                "Restore it, and keep lifecycle rules away from the retrainer/ folder.",
            ) from None

    def upload(self, path: DatastorePath, content: Path | bytes, *, replace: bool = False) -> None:
        """Unless told to `replace`, it takes a path to be named by its content, so a file there is right."""

        def write(container: ContainerClient) -> None:
            blob = container.get_blob_client(path.path)
            if not replace and blob.exists():
                return
            if isinstance(content, bytes):
                blob.upload_blob(content, overwrite=True)
                return
            with content.open("rb") as file:
                blob.upload_blob(file, overwrite=True, max_concurrency=4)

        self.call(path, "write", write)

    def upload_all(self, folder: DatastorePath, files: Mapping[str, Path]) -> None:
        self._container(folder)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda name: self.upload(folder / name, files[name]), files))

    def download_all(self, folder: DatastorePath, destination: Path) -> None:
        for name in self.under(folder):
            target = destination / name
            if target.resolve().is_relative_to(destination.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                self.download(folder / name, target)

    def download(self, path: DatastorePath, destination: Path) -> None:
        def fetch(container: ContainerClient) -> None:
            with destination.open("wb") as file:
                container.download_blob(path.path).readinto(file)

        self.call(path, "read", fetch)

    def delete_all(self, folder: DatastorePath) -> None:
        for name in self.under(folder):
            self.delete(folder / name)

    def delete(self, path: DatastorePath) -> None:
        with suppress(NotFoundError):
            self.call(path, "delete", methodcaller("delete_blob", path.path))

    def uses_login(self, datastore: str) -> bool:
        """Whether it is read with the caller's own roles, for lack of a key."""
        return self._container(DatastorePath(datastore, "")).credential is self._session.credential

    def url(self, path: DatastorePath) -> str:
        return f"{self._container(path).url.partition('?')[0]}/{path.path}"

    def keep_record(self, pipeline: str, text: str) -> DatastorePath:
        """Stores JSON that is too long for a tag."""
        content = text.encode()
        path = folder_of(pipeline) / f"records/{hashlib.sha256(content).hexdigest()[:32]}.json"
        self.upload(path, content)
        return path

    def record(self, path: DatastorePath) -> bytes:
        return _record(self._session, path)

    def call(self, path: DatastorePath, verb: str, action: Callable[[ContainerClient], T]) -> T:
        """With retries of our own: the storage library's begin at 15 s, and leave out a 429."""

        def once() -> T:
            container = self._container(path)
            return self._session.call(f"{verb} {path}", lambda _: action(container))

        return retry_storage_call(once)

    def _container(self, path: DatastorePath) -> ContainerClient:
        return _container(self._session, path.datastore, int(time.time() / _SIGNATURE_SECONDS))


@lru_cache(maxsize=4096)
def _record(session: Session, path: DatastorePath) -> bytes:
    return Blobs(session).read_own(path)


def datastore(session: Session, name: str, *, secrets: bool = False) -> Datastore:
    found: Datastore = session.call(
        f"read the datastore {name}", lambda c: c.datastores.get(name, include_secrets=secrets)
    )
    return found


@lru_cache(maxsize=32)
def _container(session: Session, name: str, _period: int) -> ContainerClient:
    """As the SDK does, this uses the login whenever the datastore's secret cannot be had."""
    try:
        return _client_of(session, datastore(session, name, secrets=True))
    except TransientError as outage:
        container = _client_of(session, datastore(session, name))
        try:
            session.call(f"read {name}", lambda _: container.get_container_properties())
        except ForbiddenError:
            # The secret may come back, so the lack of a role is not the cause to report.
            raise outage from None
        return container
    except RetrainerError:
        return _client_of(session, datastore(session, name))


def _client_of(session: Session, store: Datastore) -> ContainerClient:
    container = getattr(store, "container_name", None) or getattr(store, "filesystem", None)
    if container is None:
        raise NotBlobStorageError(
            f"The datastore {store.name} is not blob storage or Data Lake Gen2, so a change in it cannot be "
            "seen.",
            "Register the data as an asset, and name that.",
        )
    keys = store.credentials
    return ContainerClient(
        f"https://{getattr(store, 'account_name', '')}.blob.{getattr(store, 'endpoint', '')}",
        container,
        getattr(keys, "sas_token", None) or getattr(keys, "account_key", None) or session.credential,
        retry_total=0,
    )


def _is_file(blob: BlobProperties) -> bool:
    """Data Lake, and Azure ML's mounts, keep an empty blob for each folder."""
    return (blob.metadata or {}).get("hdi_isfolder") != "true" and not blob.name.endswith("/")
