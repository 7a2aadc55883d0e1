"""An Azure workspace's data, code, environments and compute."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from retrainer.backends.azure.assets import environments
from retrainer.backends.azure.assets.data import Datasets
from retrainer.backends.azure.assets.environment_definitions import (
    EARLIER_GPU_IMAGES,
    GPU_IMAGE,
    EnvironmentDefinition,
    definition_for,
    scoring_definition,
    trainer_definition,
    with_decoder,
)
from retrainer.backends.azure.assets.mlflow_versions import LOST_MODEL, logs_models, loses_models
from retrainer.backends.azure.client.blobs import THREADS, Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.models import released_files
from retrainer.backends.azure.provisioning import compute, vm_sizes
from retrainer.backends.azure.provisioning.definition import with_fallback
from retrainer.backends.azure.provisioning.targets import AzureTargets
from retrainer.backends.azure.remote_data import NoDataError, RemoteData
from retrainer.backends.azure.service_limits import with_notes_on_limits
from retrainer.backends.azure.submission.autolog_shim import run_notices
from retrainer.backends.azure.submission.submit import stage_code
from retrainer.core.base.atomic_files import files_under
from retrainer.core.base.events import Note, emit
from retrainer.core.code.dependencies import packages_for, packages_of_model
from retrainer.core.data.local_table import LocalTable, copy_data
from retrainer.core.data.preparation import unread_dataset, version_of
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.train import uses_gpu
from retrainer.core.records import Code, Compute, Dataset, Environment, Lineage, ModelVersion, Run, Target
from retrainer.core.spec import Spec
from retrainer.core.spec.references import environment_reference
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.core.workspace.listing import Listing, label_files, local_listing
from retrainer.core.workspace.protocols import Resources, Workspace
from retrainer.core.workspace.store import Files, Key, Store
from retrainer.programs.reader.parts import Pinned
from retrainer.programs.reader.table_formats import newest_commit


def reader_environment(session: Session, spec: Spec) -> Environment:
    """Ours, since the spec's environment need not hold what reading a table takes."""
    if reference := environment_reference(spec.azure.environment or ""):
        return environments.resolve(session, reference)[0]
    plain = spec.model_copy(update={"environment": EnvironmentSection()})
    return environments.ensure(session, plain, with_decoder(trainer_definition()))


class AzureResources(Resources):
    def __init__(self, workspace: Workspace, session: Session) -> None:
        self._workspace, self._session, self._datasets = workspace, session, Datasets(session)

    def ensure_data(
        self, spec: Spec, champion: ModelVersion | None, run: Run, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        if spec.data.target is None:
            return self._opaque(spec, run.pinned, store=True)
        if spec.data.is_local:
            table = LocalTable(spec, champion, run.pinned, rival_cutoffs, self._workspace.store, keeps=True)
            return table.noted(self._datasets.ensure_uploaded(spec, table))

        context = RunContext(self._workspace, spec, run)
        return RemoteData(self._session, rival_cutoffs).ensure(context, champion)

    def preview_data(
        self, spec: Spec, champion: ModelVersion | None, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset | None:
        if spec.data.target is None:
            return self._opaque(spec, None, store=False)
        if spec.data.is_local:
            table = LocalTable(spec, champion, None, rival_cutoffs, self._workspace.store)
            return table.noted(self._datasets.preview_uploaded(spec, table))
        return RemoteData(self._session, rival_cutoffs).preview(spec, champion)

    def listing(self, spec: Spec) -> Listing:
        return local_listing(spec) if spec.data.is_local else RemoteData(self._session).listing(spec)

    def part(self, dataset: Dataset, name: str, length: int | None = None) -> bytes:
        return self._datasets.read_part(dataset, name, length)

    def labels(self, spec: Spec, path: Path | str) -> Files | None:
        if isinstance(path, Path):
            return _uploaded_labels(self._workspace.store, spec, path)
        try:
            source = RemoteData(self._session).resolve(path)
        except NoDataError:
            return None
        files = sorted(source.files.items(), key=lambda each: each[1].written)
        return Files(source.asset, {name: stamp.version for name, stamp in files} or {"": source.version})

    def receive(self, spec: Spec, lineage: Lineage, model: Path, parts: Path) -> Lineage:
        blobs, environment = Blobs(self._session), lineage.environment
        # Every workspace can name one from a registry.
        if not environment.reference.startswith("azureml://registries/"):
            section = EnvironmentSection(name=f"retrainer-{spec.name}-released")
            definition = scoring_definition(packages_of_model(model, environment))
            environment = environments.ensure(
                self._session, spec.model_copy(update={"environment": section}), definition
            )
        blobs.upload_all(folder := folder_of(spec.name) / f"datasets/{lineage.data.id}", files_under(parts))
        blobs.upload_all(released_files(spec.name, lineage.source), files_under(model))
        data = lineage.data.model_copy(update={"uri": str(folder)})
        return lineage.model_copy(update={"data": data, "environment": environment})

    def ensure_code(self, code: Code) -> None:
        stage_code(code)

    def ensure_environment(self, spec: Spec) -> Environment:
        if loses_models(packages_for(spec)) and logs_models(spec.train.code):
            emit(Note(LOST_MODEL))
        for notice in run_notices(spec.train.code):
            emit(Note(notice))
        wanted = self._wanted(spec)
        if isinstance(wanted, Environment):
            return wanted
        if spec.environment.version:
            emit(Note("environment.version is not used: a version is named by its content."))
        return environments.ensure(self._session, spec, wanted)

    def preview_environment(self, spec: Spec) -> Environment:
        wanted = self._wanted(spec)
        return (
            wanted if isinstance(wanted, Environment) else environments.preview(self._session, spec, wanted)
        )

    def reader_environment(self, spec: Spec) -> Environment:
        return reader_environment(self._session, spec)

    def ensure_compute(self, spec: Spec) -> Compute:
        if spec.train.fallback:
            # Neither target is created unless both will do.
            self.preview_compute(spec)
        return with_notes_on_limits(spec, with_fallback(spec, partial(compute.ensure, self._session)))

    def preview_compute(self, spec: Spec) -> Compute:
        return with_notes_on_limits(spec, with_fallback(spec, partial(compute.preview, self._session)))

    def targets(self) -> list[Target]:
        return AzureTargets(self._session).list()

    def start(self, name: str) -> None:
        AzureTargets(self._session).bring(name, up=True)

    def stop(self, name: str) -> None:
        AzureTargets(self._session).bring(name, up=False)

    def _opaque(self, spec: Spec, pinned: Pinned | None, *, store: bool) -> Dataset:
        if spec.data.is_local:
            return self._datasets.opaque(spec, pinned, store=store)
        found = RemoteData(self._session).resolve(str(spec.data.path), whole=True)
        notes = (found.note,) if found.note else ()
        return unread_dataset(
            found.version, source=found.uri, is_folder=found.is_folder, reused=True, notes=notes
        )

    def _wanted(self, spec: Spec) -> Environment | EnvironmentDefinition:
        """An environment that exists or the definition of one, checked against the target's GPU."""
        target = self.preview_compute(spec)
        wanted: Environment | EnvironmentDefinition
        if reference := environment_reference(spec.environment.reference or ""):
            wanted, cuda = environments.resolve(self._session, reference)
        else:
            wanted = definition_for(spec, gpu=uses_gpu(spec, target))
            cuda = wanted.cuda_sources
            # An environment that exists keeps its image, since another would retrain the model.
            if wanted.image == GPU_IMAGE and not spec.environment.image:
                earlier = (replace(wanted, image=each) for each in EARLIER_GPU_IMAGES)
                wanted = next(
                    (e for e in earlier if environments.preview(self._session, spec, e).reused), wanted
                )
        if spec.train.device != "cpu":
            for each in filter(None, (target, target.fallback)):
                vm_sizes.check_cuda(each.size, cuda)
        return wanted


def _uploaded_labels(store: Store, spec: Spec, path: Path) -> Files | None:
    """Each file is sent once, and its copy is deleted when the file changes or goes."""
    there = store.list(folder := Key("monitor", spec.name, "labels"))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(THREADS) as pool:
        if newest_commit(found := label_files(path)):
            found = label_files(copy_data(path, Path(scratch), version_of(path)))
        # With their folders, which may name columns.
        files = {f"{version_of(file)}/{name or file.name}": file for name, file in found.items()}
        list(pool.map(lambda name: store.put(folder / name, files[name]), files.keys() - there.keys()))
    for name in there.keys() - files.keys():
        store.delete(folder / name)
    return Files(store.asset(folder, "folder"), dict.fromkeys(files, "")) if files else None
