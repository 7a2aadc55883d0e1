"""An Azure workspace's data, code, environments and compute."""

import json
from collections.abc import Sequence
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
from retrainer.backends.azure.assets.remote_data import RemoteData
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning import compute, vm_sizes
from retrainer.backends.azure.provisioning.spot_fallback import with_fallback
from retrainer.backends.azure.submission.autolog_shim import run_notices
from retrainer.backends.azure.submission.mlflow3_compat import LOST_MODEL, logs_models, loses_models
from retrainer.backends.azure.submission.submit import stage_code
from retrainer.core.data.listing import Listing, local_listing
from retrainer.core.data.local_table import LocalTable
from retrainer.core.data.preparation import unread_dataset
from retrainer.core.events import Note, emit
from retrainer.core.jobs.dependencies import packages_for, packages_of_model
from retrainer.core.jobs.requests import uses_gpu
from retrainer.core.records import Asset, Code, Compute, Dataset, Environment, ModelVersion, Run
from retrainer.core.spec import Spec
from retrainer.core.spec.references import environment_reference
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.training.common.files import LABELS_FILE, SCHEMA_FILE
from retrainer.training.reader.parts import Pinned


def reader_environment(session: Session, spec: Spec) -> Environment:
    """Ours, since the spec's environment need not hold what reading a table takes."""
    if reference := environment_reference(spec.azure.environment or ""):
        return environments.resolve(session, reference)[0]
    plain = spec.model_copy(update={"environment": EnvironmentSection()})
    return environments.ensure(session, plain, with_decoder(trainer_definition()))


class AzureResources:
    def __init__(self, session: Session) -> None:
        self._session, self._datasets = session, Datasets(session)

    def ensure_data(
        self, spec: Spec, champion: ModelVersion | None, run: Run, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        if spec.data.target is None:
            return self._opaque(spec, run.pinned, store=True)
        if spec.data.is_local:
            return self._datasets.ensure_uploaded(spec, LocalTable(spec, champion, run.pinned, rival_cutoffs))

        def place() -> tuple[Environment, Compute]:
            return reader_environment(self._session, spec), self.ensure_compute(spec)

        return RemoteData(self._session, rival_cutoffs).ensure(spec, champion, run, place)

    def preview_data(
        self, spec: Spec, champion: ModelVersion | None, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset | None:
        if spec.data.target is None:
            return self._opaque(spec, None, store=False)
        if spec.data.is_local:
            return self._datasets.preview_uploaded(spec, LocalTable(spec, champion, None, rival_cutoffs))
        return RemoteData(self._session, rival_cutoffs).preview(spec, champion)

    def listing(self, spec: Spec) -> Listing:
        return local_listing(spec) if spec.data.is_local else RemoteData(self._session).listing(spec)

    def schema(self, dataset: Dataset) -> str:
        return self._datasets.read_part(dataset, SCHEMA_FILE).decode()

    def part(self, dataset: Dataset, name: str) -> bytes:
        return self._datasets.read_part(dataset, name)

    def head(self, dataset: Dataset, name: str, length: int) -> bytes:
        return self._datasets.read_part(dataset, name, length)

    def holdout_labels(self, dataset: Dataset) -> list[str]:
        return list(json.loads(self._datasets.read_part(dataset, LABELS_FILE)))

    def keep_options(self, spec: Spec, text: str) -> Asset:
        return Asset(kind="file", id=str(Blobs(self._session).keep_record(spec.name, text)))

    def receive(self, spec: Spec, dataset: Dataset, parts: Path) -> Dataset:
        folder = folder_of(spec.name) / f"datasets/{dataset.id}"
        Blobs(self._session).upload_all(folder, {file.name: file for file in parts.iterdir()})
        return dataset.model_copy(update={"uri": str(folder)})

    def environment_of(self, spec: Spec, model: Path, trained_in: Environment) -> Environment:
        if trained_in.reference.startswith("azureml://registries/"):
            # Every workspace can name that.
            return trained_in
        named = spec.model_copy(
            update={"environment": EnvironmentSection(name=f"retrainer-{spec.name}-released")}
        )
        return environments.ensure(
            self._session, named, scoring_definition(packages_of_model(model, trained_in))
        )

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

    def restore_environment(self, environment: Environment) -> Environment:
        """A version in Azure never changes, and it can be archived but not deleted."""
        return environment

    def ensure_compute(self, spec: Spec) -> Compute:
        if spec.train.fallback:
            # Neither target is created unless both will do.
            self.preview_compute(spec)
        return with_fallback(spec, partial(compute.ensure, self._session))

    def preview_compute(self, spec: Spec) -> Compute:
        return with_fallback(spec, partial(compute.preview, self._session))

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
