"""Requests for approval, and the decisions on them, in the workspace's storage."""

from azure.storage.blob import ContainerClient

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session


class AzureApprovals:
    def __init__(self, session: Session) -> None:
        self._blobs = Blobs(session)

    def files(self, name: str) -> dict[str, bytes]:
        folder = folder_of(name) / "approvals"
        return {file: self._blobs.record(folder / file) for file in self._blobs.under(folder)}

    def create(self, name: str, file: str, text: str) -> None:
        path = folder_of(name) / f"approvals/{file}"

        def write(container: ContainerClient) -> None:
            # The loser of a race gets an error that is retried, and then finds the file.
            if not (blob := container.get_blob_client(path.path)).exists():
                blob.upload_blob(text.encode(), overwrite=False)

        self._blobs.call(path, "write", write)
