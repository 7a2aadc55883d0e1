"""The workspace's registry. A version's number is chosen before it is sent, so no retry can add another."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from azure.ai.ml import MLClient
from azure.ai.ml.constants import ListViewType
from azure.ai.ml.entities import Model

from retrainer.backends.azure.client.blobs import THREADS, Blobs, folder_of
from retrainer.backends.azure.client.sdk_private import run_history
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.status.artifacts import artifacts_of
from retrainer.backends.azure.storage_format import RECORD_PROPERTY, store_record, stored_record
from retrainer.backends.azure.submission.model_modules import whole_model
from retrainer.core.base.atomic_files import publish
from retrainer.core.base.hashing import digest
from retrainer.core.errors import ChampionChangedError, RetrainerError, TransientError
from retrainer.core.records import Lineage, ModelVersion, version_from
from retrainer.core.registry.mlflow_tags import lineage_tags, version_description
from retrainer.core.spec.backend_rules import MAX_AZURE_TAG_LENGTH
from retrainer.core.spec.references import DatastorePath, Reference
from retrainer.core.workspace.protocols import Models
from retrainer.core.workspace.state_folder import claim_home


def released_files(name: str, source: str) -> DatastorePath:
    return folder_of(name) / f"released/{source}"


def _created(model: Any) -> datetime:
    created: datetime = model.creation_context.created_at
    return created if created.tzinfo else created.replace(tzinfo=UTC)


class AzureModels(Models):
    def __init__(self, session: Session, home: Path) -> None:
        self._session, self._blobs, self._home = session, Blobs(session), home

    def versions(self, name: str) -> list[ModelVersion]:
        return self._versions_among(self._listed(name))

    def _listed(self, name: str) -> list[Any]:
        # Archived ones too: their numbers are taken.
        found = self._session.find(
            f"list the versions of {name}", lambda c: [*c.models.list(name, list_view_type=ListViewType.ALL)]
        )
        return found or []

    def _versions_among(self, models: list[Any]) -> list[ModelVersion]:
        with ThreadPoolExecutor(THREADS) as pool:
            found = pool.map(self._record, [each for each in models if not self._skipped_the_gate(each)])
            return sorted(found, key=lambda version: version.version)

    def _skipped_the_gate(self, model: Any) -> bool:
        """Azure lets a job register a model. One that a training job of this spec has is no champion."""
        if RECORD_PROPERTY in (model.properties or {}) or not model.job_name:
            return False
        run = self._session.find(
            f"read the history of {model.job_name}", lambda c: run_history(c, model.job_name)
        )
        if run is None or not re.fullmatch(
            rf"{re.escape(model.name)}-\w+-[0-9a-f]{{16}}-\d+", run.root_run_id or ""
        ):
            return False
        # A person may register a job's model in Studio, once the job has ended.
        return run.end_time_utc is None or _created(model) <= run.end_time_utc

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        versions = self._versions_among(listed := self._listed(name))
        if version := version_from(lineage.entry, versions):
            return version
        if (versions[-1].version if versions else None) == after:
            number = max((int(each.version) for each in listed), default=0) + 1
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
        else:
            path = str(whole_model(self._blobs, name, lineage.source))
            if path.startswith(own := f"{artifacts_of(lineage.source)}/"):
                # This form makes Azure link the version with its job.
                path = f"azureml://jobs/{lineage.source}/outputs/artifacts/paths/{path.removeprefix(own)}/"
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
        uri = str(Reference(model.name, model.version))
        ours = RECORD_PROPERTY in (model.properties or {})
        lineage = (
            Lineage.model_validate_json(stored_record(self._blobs, uri, model.properties)) if ours else None
        )
        version = ModelVersion(
            name=model.name,
            version=int(model.version),
            path=None,
            created=_created(model),
            lineage=lineage,
            uri=uri,
        )
        copy = self._copy_of(version)
        return version.model_copy(update={"path": copy}) if copy.exists() else version

    def _copy_of(self, version: ModelVersion) -> Path:
        """Another workspace has the same numbers, and a deleted version's may be used again."""
        identity = digest([self._session.workspace.id, version.created.isoformat()])[:8]
        return self._home / "downloads" / f"{version.name}-{version.version}-{identity}"
