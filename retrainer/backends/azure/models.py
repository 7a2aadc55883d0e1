"""The workspace's registry. A version's number is chosen before it is sent, so no retry can add another."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from pathlib import Path
from typing import Any

from azure.ai.ml import MLClient
from azure.ai.ml.constants import ListViewType
from azure.ai.ml.entities import Model

from retrainer.backends.azure.client.blobs import THREADS, Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.status.artifacts import model_folder
from retrainer.backends.azure.storage_format import RECORD_PROPERTY, store_record, stored_record
from retrainer.backends.azure.submission.model_modules import copy_with_modules
from retrainer.core.base.atomic_files import publish
from retrainer.core.base.hashing import digest
from retrainer.core.errors import ChampionChangedError, JobError, RetrainerError, TransientError
from retrainer.core.records import Lineage, ModelVersion, version_from
from retrainer.core.registry.mlflow_tags import lineage_tags, version_description
from retrainer.core.spec.backend_rules import MAX_AZURE_TAG_LENGTH
from retrainer.core.spec.references import DatastorePath, Reference
from retrainer.core.workspace.protocols import Models
from retrainer.core.workspace.state_folder import claim_home


def released_files(name: str, source: str) -> DatastorePath:
    return folder_of(name) / f"released/{source}"


class AzureModels(Models):
    def __init__(self, session: Session, home: Path) -> None:
        self._session, self._blobs, self._home = session, Blobs(session), home

    def versions(self, name: str) -> list[ModelVersion]:
        # Archived ones too: their numbers are taken.
        found = self._session.find(
            f"list the versions of {name}", lambda c: [*c.models.list(name, list_view_type=ListViewType.ALL)]
        )
        with ThreadPoolExecutor(THREADS) as pool:
            return sorted(pool.map(self._record, found or ()), key=lambda version: version.version)

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        versions = self.versions(name)
        if version := version_from(lineage.entry, versions):
            return version
        if (versions[-1].version if versions else None) == after:
            number = (after or 0) + 1
            self._create(name, number, lineage)
            # By its number, since a list may lag.
            taken = self._get(name, number)
            if taken is None:
                raise TransientError(
                    f"{name} version {number} was created but cannot be found.", "Run this again."
                )
            if version := version_from(lineage.entry, [taken]):
                return version
        raise ChampionChangedError(f"Another run has registered a version of {name}.")

    def fetch(self, version: ModelVersion) -> Path:
        folder = self._copy_of(version)
        if not folder.exists():
            claim_home(self._home)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
                self._session.call(
                    f"download {version.uri}",
                    lambda client: client.models.download(version.name, str(version.version), scratch),
                )
                found = min(Path(scratch).rglob("MLmodel"), key=lambda path: len(path.parts), default=None)
                if found is None:
                    raise RetrainerError(f"{version.uri} holds no MLflow model.", "See its files in Studio.")
                publish(found.parent, folder)
        return folder

    def _create(self, name: str, number: int, lineage: Lineage) -> None:
        if lineage.release:
            path = str(released_files(name, lineage.source))
        elif folder := model_folder(self._blobs, lineage.source):
            copy = copy_with_modules(self._blobs, name, lineage.source, folder)
            # The second form makes Azure link the version with its job.
            path = str(copy) if copy else f"azureml://jobs/{lineage.source}/outputs/artifacts/paths/{folder}/"
        else:
            raise JobError(f"The model of job {lineage.source} is no longer in the workspace's storage.")
        properties = store_record(self._blobs, name, lineage.model_dump_json())

        def send(client: MLClient) -> None:
            model = Model(
                name=name,
                version=str(number),
                type="mlflow_model",
                description=version_description(lineage),
                path=path,
                tags={key: value[:MAX_AZURE_TAG_LENGTH] for key, value in lineage_tags(lineage).items()},
                properties=properties,
            )
            client.models.create_or_update(model)

        self._session.create(
            f"register {name} version {number}", send, exists=lambda: self._get(name, number)
        )

    def _get(self, name: str, number: int) -> ModelVersion | None:
        found = self._session.find(f"read {name} version {number}", lambda c: c.models.get(name, str(number)))
        return self._record(found) if found else None

    def _record(self, model: Any) -> ModelVersion:
        uri, created = str(Reference(model.name, model.version)), model.creation_context.created_at
        ours = RECORD_PROPERTY in (model.properties or {})
        lineage = (
            Lineage.model_validate_json(stored_record(self._blobs, uri, model.properties)) if ours else None
        )
        version = ModelVersion(
            name=model.name,
            version=int(model.version),
            path=None,
            created=created if created.tzinfo else created.replace(tzinfo=UTC),
            lineage=lineage,
            uri=uri,
        )
        copy = self._copy_of(version)
        return version.model_copy(update={"path": copy}) if copy.exists() else version

    def _copy_of(self, version: ModelVersion) -> Path:
        """Another workspace has the same numbers, and a deleted version's may be used again."""
        identity = digest([self._session.workspace.id, version.created.isoformat()])[:8]
        return self._home / "downloads" / f"{version.name}-{version.version}-{identity}"
