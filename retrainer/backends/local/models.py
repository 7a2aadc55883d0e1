"""The local registry: MLflow's, with each version's files and lineage in a folder of its own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from retrainer.backends.local.forkserver.client import with_mlflow
from retrainer.backends.local.jobs import require_asset
from retrainer.backends.local.mlflow_store.database import open_client, path_of
from retrainer.backends.local.mlflow_store.registry_sql import Entry, entries, tags_of_all_versions
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.backends.local.state.model_folder import (
    LINEAGE_FILE,
    REGISTRATION_FILE,
    ModelFolder,
    Registration,
    lost_among,
    model_folders,
)
from retrainer.core.base.atomic_files import publish
from retrainer.core.errors import ChampionChangedError, DamagedFileError, RetrainerError, UsageError
from retrainer.core.records import Asset, Lineage, ModelVersion, version_from
from retrainer.core.records.formatting import counted
from retrainer.core.registry.mlflow_tags import ENTRY_TAG, SOURCE_TAG, lineage_tags, version_description
from retrainer.core.workspace.protocols import Models

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION_ALIAS = "champion"
_MAX_TAG_LENGTH = 5000


class LocalModels(Models):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def versions(self, name: str) -> list[ModelVersion]:
        versions = self._registered(name)
        if lost := self._lost(name, versions):
            raise RetrainerError(
                f"The registry in {self._layout.database} has lost {counted(len(lost), 'version')} of "
                f"{name}, whose files are still in {self._layout.models}.",
                "Nothing was changed. To register them again, run: retrainer model restore",
            )
        return versions

    def restore(self, name: str) -> list[ModelVersion]:
        if not self._lost(name, self._registered(name)):
            return []
        return with_mlflow(self._restore, name, withheld=self._layout.withheld_env)

    def add(self, name: str, lineage: Lineage, *, after: int | None) -> ModelVersion:
        found = entries(self._layout, name)
        version = version_from(lineage.entry, (self._record(name, entry) for entry in found))
        if version and CHAMPION_ALIAS in found[-1].aliases and self._is_recorded(found[-1]):
            return version
        return with_mlflow(self._add, name, lineage, after, withheld=self._layout.withheld_env)

    def _add(self, name: str, lineage: Lineage, after: int | None) -> ModelVersion:
        with self._writing(name) as client:
            versions = self.versions(name)
            if version_from(lineage.entry, versions) is None:
                if (versions[-1].version if versions else None) != after:
                    raise ChampionChangedError(f"Another run has registered a version of {name}.")
                self._create(client, name, lineage)
                versions = self.versions(name)
        version = version_from(lineage.entry, versions)
        assert version is not None
        return version

    def _restore(self, name: str) -> list[ModelVersion]:
        with self._writing(name) as client:
            lost = self._lost(name, self._registered(name))
            for folder in lost:
                stored, lineage = folder.registration(), folder.lineage()
                # A rollback says which version it followed.
                number = stored.version if stored else lineage.replaces and lineage.replaces + 1
                created = folder.created()
                while (made := self._add_version(client, name, folder, lineage)) < (number or 0):
                    # MLflow counts up, so this skips the number of a version that had been deleted.
                    client.delete_model_version(name, str(made))
                folder.record(Registration(version=made, created=created))
            return [each for each in self._registered(name) if each.path in {folder.path for folder in lost}]

    @contextmanager
    def _writing(self, name: str) -> Iterator["MlflowClient"]:
        """One writer at a time. Afterwards the alias and each folder's registration follow the registry."""
        client = open_client(self._layout)
        with locked(self._layout.lock(f"model-{name}")):
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            yield client
            # The alias first, so that one that lags behind a recorded version was moved by a person.
            champion = str(max(each.version for each in self._registered(name)))
            if str(client.get_registered_model(name).aliases.get(CHAMPION_ALIAS)) != champion:
                client.set_registered_model_alias(name, CHAMPION_ALIAS, champion)
            versions = {each.path: each for each in self.versions(name)}
            for folder in model_folders(self._layout, name):
                known = versions.get(folder.path)
                folder.record(
                    Registration(version=known.version, created=known.created) if known else Registration()
                )

    def folders(self, name: str) -> list[ModelFolder]:
        """Where the registry says that its versions are, whether or not the files are there."""
        ours = filter(_is_ours, entries(self._layout, name))
        return [ModelFolder(self._layout.models / _folder_name(each.tags)) for each in ours]

    def _registered(self, name: str) -> list[ModelVersion]:
        return [self._record(name, entry) for entry in entries(self._layout, name)]

    def _lost(self, name: str, versions: list[ModelVersion]) -> list[ModelFolder]:
        paths, latest = {each.path for each in versions}, versions[-1].created if versions else None
        if not (
            strays := lost_among(
                [f for f in model_folders(self._layout, name) if f.path not in paths], latest
            )
        ):
            return []
        # Read last, so that a version that another run has just added is among them.
        known = set(map(_folder_name, tags_of_all_versions(self._layout, name)))
        return [each for each in strays if each.path.name not in known]

    def chosen_by_hand(self, name: str) -> int | None:
        # Read on both sides of the record, since another process may be in the middle of registering.
        found = entries(self._layout, name)
        if not found or not _is_ours(found[-1]) or not self._is_recorded(found[-1]):
            return None
        again = entries(self._layout, name)
        earlier = again[:-1] if len(again) == len(found) else []
        return next((each.version for each in earlier if CHAMPION_ALIAS in each.aliases), None)

    def _is_recorded(self, version: Entry) -> bool:
        """False between a version's creation and the moving of the alias."""
        stored = ModelFolder(self._layout.models / _folder_name(version.tags)).registration()
        return not _is_ours(version) or stored is None or stored.version == version.version

    def fetch(self, version: ModelVersion) -> Path:
        if version.path is None:
            raise RetrainerError(f"The files of {version.uri} are elsewhere.", "Load it with MLflow.")
        if version.lineage:
            ModelFolder(version.path).require_files()
        return version.path

    def _create(self, client: "MlflowClient", name: str, lineage: Lineage) -> None:
        folder = self._layout.models / lineage.entry
        saver = lineage.source if lineage.restores else lineage.refitted_by or lineage.source
        source = self._layout.asset(Asset(kind="model", id=saver))
        if not source.is_dir():
            raise UsageError(f"gc has removed the model of {lineage.source}.", "Train it again with --force.")
        require_asset(self._layout, Asset(kind="model", id=saver))
        with self._layout.staged() as copy:
            shutil.copytree(source, copy, dirs_exist_ok=True)
            (copy / LINEAGE_FILE).write_text(lineage.model_dump_json(indent=2), encoding="utf-8")
            ModelFolder(copy).record(Registration())
            if not publish(copy, folder):
                # Left by a run that died before its version was created.
                for file in (REGISTRATION_FILE, LINEAGE_FILE):
                    (copy / file).replace(folder / file)
        ModelFolder(folder).seal()
        self._add_version(client, name, ModelFolder(folder), lineage)

    def _add_version(self, client: "MlflowClient", name: str, folder: ModelFolder, lineage: Lineage) -> int:
        tags = {key: value[:_MAX_TAG_LENGTH] for key, value in lineage_tags(lineage).items()}
        source, said = folder.path.as_uri(), version_description(lineage)
        return int(client.create_model_version(name, source, lineage.run_id, tags, description=said).version)

    def _record(self, name: str, version: Entry) -> ModelVersion:
        folder = self._layout.models / _folder_name(version.tags)
        ours = _is_ours(version)
        try:
            lineage = ModelFolder(folder).lineage() if ours else None
        except DamagedFileError as error:
            cause = f"The files of {name} version {version.version} are missing or damaged: {error.cause}"
            raise DamagedFileError(cause, error.remedy) from None
        # A restored version keeps its age.
        stored = ModelFolder(folder).registration() if ours else None
        return ModelVersion(
            name=name,
            version=version.version,
            path=folder
            if ours
            else path_of(version.source)
            if version.source.startswith(("file:", "/"))
            else None,
            created=(stored and stored.created) or datetime.fromtimestamp(version.created_ms / 1000, UTC),
            lineage=lineage,
            uri=f"models:/{name}/{version.version}",
        )


def _is_ours(version: Entry) -> bool:
    """MLflow's Promote button copies a version with its tags, and names the original as the source."""
    return SOURCE_TAG in version.tags and not version.source.startswith("models:")


def _folder_name(tags: dict[str, str]) -> str:
    return tags.get(ENTRY_TAG, tags.get(SOURCE_TAG, ""))
