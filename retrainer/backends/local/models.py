"""The local registry: MLflow's, with each version's files and lineage in a folder of its own."""

import shutil
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from retrainer.backends.local.layout import Layout
from retrainer.backends.local.locks import locked
from retrainer.backends.local.store import open_client, path_of
from retrainer.core.errors import ChampionChangedError, RetrainerError, UsageError
from retrainer.core.files import publish
from retrainer.core.records import Asset, Lineage, ModelVersion, version_from
from retrainer.core.tags import ENTRY_TAG, SOURCE_TAG, lineage_tags

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION_ALIAS = "champion"
# A file, since a wide table's lineage outgrows a tag.
LINEAGE_FILE = "retrainer-lineage.json"
_MAX_TAG_LENGTH = 5000


class LocalModels:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    @cached_property
    def _client(self) -> "MlflowClient":
        return open_client(self._layout)

    def versions(self, name: str) -> list[ModelVersion]:
        if not self._layout.database.exists():
            return []
        found, token = [], None
        while True:
            page = self._client.search_model_versions(f"name = '{name}'", max_results=1000, page_token=token)
            found += [self._record(version) for version in page]
            if not (token := page.token):
                return sorted(found, key=lambda version: version.version)

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        with locked(self._layout.lock(f"model-{name}")):
            versions = self.versions(name)
            version = version_from(lineage.entry, versions)
            if not self._client.search_registered_models(f"name = '{name}'"):
                self._client.create_registered_model(name)
            if version is None:
                if (versions[-1].version if versions else None) != after:
                    raise ChampionChangedError(f"Another run has registered a version of {name}.")
                version = self._create(name, lineage)
                versions.append(version)
            champion = str(versions[-1].version)
            if str(self._client.get_registered_model(name).aliases.get(CHAMPION_ALIAS)) != champion:
                self._client.set_registered_model_alias(name, CHAMPION_ALIAS, champion)
            return version

    def fetch(self, version: ModelVersion) -> Path:
        assert version.path is not None
        return version.path

    def _create(self, name: str, lineage: Lineage) -> ModelVersion:
        folder = self._layout.models / lineage.entry
        source = self._layout.asset(Asset(kind="model", id=lineage.source))
        if not source.is_dir():
            raise UsageError(f"gc has removed the model of {lineage.source}.", "Train it again with --force.")
        with self._layout.staged() as copy:
            shutil.copytree(source, copy, dirs_exist_ok=True)
            (copy / LINEAGE_FILE).write_text(lineage.model_dump_json(indent=2), encoding="utf-8")
            if not publish(copy, folder):
                # Left by a run that died before its version was created.
                (copy / LINEAGE_FILE).replace(folder / LINEAGE_FILE)
        tags = {key: value[:_MAX_TAG_LENGTH] for key, value in lineage_tags(lineage).items()}
        return self._record(self._client.create_model_version(name, folder.as_uri(), lineage.run_id, tags))

    def _record(self, version: Any) -> ModelVersion:
        folder = self._layout.models / version.tags.get(ENTRY_TAG, version.tags.get(SOURCE_TAG, ""))
        ours = SOURCE_TAG in version.tags
        if ours and not (folder / LINEAGE_FILE).exists():
            raise RetrainerError(
                f"The files of {version.name} version {version.version} are missing from {folder}.",
                "Restore them from a backup, or delete that version in MLflow.",
            )
        return ModelVersion(
            name=version.name,
            version=int(version.version),
            path=folder if ours else path_of(version.source),
            created=datetime.fromtimestamp(version.creation_timestamp / 1000, UTC),
            lineage=Lineage.model_validate_json((folder / LINEAGE_FILE).read_bytes()) if ours else None,
            uri=f"models:/{version.name}/{version.version}",
        )
