"""The local registry: MLflow's, with each version's files and lineage in a folder of its own."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from retrainer.backends.local.forkserver.client import with_mlflow
from retrainer.backends.local.mlflow_store.database import open_client, path_of
from retrainer.backends.local.mlflow_store.registry_sql import Entry, entries
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.core.errors import ChampionChangedError, RetrainerError, UsageError
from retrainer.core.records import Asset, Lineage, ModelVersion, version_from
from retrainer.core.registry.lineage_tags import ENTRY_TAG, SOURCE_TAG, lineage_tags
from retrainer.core.system.atomic_files import publish

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION_ALIAS = "champion"
# A file, since a wide table's lineage outgrows a tag.
LINEAGE_FILE = "retrainer-lineage.json"
_MAX_TAG_LENGTH = 5000


class LocalModels:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def versions(self, name: str) -> list[ModelVersion]:
        return [self._record(name, entry) for entry in entries(self._layout, name)]

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        found = entries(self._layout, name)
        version = version_from(lineage.entry, (self._record(name, entry) for entry in found))
        if version and CHAMPION_ALIAS in found[-1].aliases:
            return version
        return with_mlflow(self._add, name, lineage, after, withheld=self._layout.withheld_env)

    def _add(self, name: str, lineage: Lineage, after: int | None) -> ModelVersion:
        client = open_client(self._layout)
        with locked(self._layout.lock(f"model-{name}")):
            versions = self.versions(name)
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            if version_from(lineage.entry, versions) is None:
                if (versions[-1].version if versions else None) != after:
                    raise ChampionChangedError(f"Another run has registered a version of {name}.")
                self._create(client, name, lineage)
                versions = self.versions(name)
            champion = str(versions[-1].version)
            if str(client.get_registered_model(name).aliases.get(CHAMPION_ALIAS)) != champion:
                client.set_registered_model_alias(name, CHAMPION_ALIAS, champion)
        version = version_from(lineage.entry, versions)
        assert version is not None
        return version

    def fetch(self, version: ModelVersion) -> Path:
        assert version.path is not None
        return version.path

    def _create(self, client: "MlflowClient", name: str, lineage: Lineage) -> None:
        folder = self._layout.models / lineage.entry
        saver = lineage.source if lineage.restores else lineage.refitted_by or lineage.source
        source = self._layout.asset(Asset(kind="model", id=saver))
        if not source.is_dir():
            raise UsageError(f"gc has removed the model of {lineage.source}.", "Train it again with --force.")
        with self._layout.staged() as copy:
            shutil.copytree(source, copy, dirs_exist_ok=True)
            (copy / LINEAGE_FILE).write_text(lineage.model_dump_json(indent=2), encoding="utf-8")
            if not publish(copy, folder):
                # Left by a run that died before its version was created.
                (copy / LINEAGE_FILE).replace(folder / LINEAGE_FILE)
        tags = {key: value[:_MAX_TAG_LENGTH] for key, value in lineage_tags(lineage).items()}
        client.create_model_version(name, folder.as_uri(), lineage.run_id, tags)

    def _record(self, name: str, version: Entry) -> ModelVersion:
        folder = self._layout.models / version.tags.get(ENTRY_TAG, version.tags.get(SOURCE_TAG, ""))
        ours = SOURCE_TAG in version.tags
        if ours and not (folder / LINEAGE_FILE).exists():
            raise RetrainerError(
                f"The files of {name} version {version.version} are missing from {folder}.",
                "Restore them from a backup, or delete that version in MLflow.",
            )
        return ModelVersion(
            name=name,
            version=version.version,
            path=folder if ours else path_of(version.source),
            created=datetime.fromtimestamp(version.created_ms / 1000, UTC),
            lineage=Lineage.model_validate_json((folder / LINEAGE_FILE).read_bytes()) if ours else None,
            uri=f"models:/{name}/{version.version}",
        )
