"""The local workspace's data, code, environments and compute."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from retrainer.backends.local import data
from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.envs import resolve
from retrainer.backends.local.envs.azure_equivalents import notice_for, packages_here
from retrainer.backends.local.state.checksums import is_whole, store
from retrainer.backends.local.state.layout import Layout
from retrainer.core.data.listing import Listing, local_listing
from retrainer.core.data.local_table import LocalTable
from retrainer.core.data.preparation import source_of
from retrainer.core.data.snapshots import copy_code
from retrainer.core.events import Note, emit
from retrainer.core.jobs.dependencies import packages_of_model
from retrainer.core.jobs.fingerprint import digest
from retrainer.core.records import Asset, Code, Compute, Dataset, Environment, ModelVersion, Run
from retrainer.core.spec import Spec
from retrainer.core.system.damage import reading
from retrainer.training.common.files import SCHEMA_FILE


class LocalResources:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def ensure_data(
        self, spec: Spec, champion: ModelVersion | None, run: Run, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        if spec.data.target is None:
            return data.opaque_data(self._layout, source_of(spec, run.pinned), store=True)
        found = data.ensure_data(self._layout, LocalTable(spec, champion, run.pinned, rival_cutoffs))
        if champion and champion.lineage:
            # The new rows are checked against it.
            data.restore_dataset(self._layout, champion.lineage.data)
        return found

    def preview_data(
        self, spec: Spec, champion: ModelVersion | None, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        if spec.data.target is None:
            return data.opaque_data(self._layout, spec.data.local, store=False)
        return data.preview_data(self._layout, LocalTable(spec, champion, None, rival_cutoffs))

    def listing(self, spec: Spec) -> Listing:
        return local_listing(spec)

    def schema(self, dataset: Dataset) -> str:
        with reading(data.dataset_file(self._layout, dataset, SCHEMA_FILE)) as file:
            json.loads(text := file.read_text(encoding="utf-8"))
        return text

    def part(self, dataset: Dataset, name: str) -> bytes:
        return data.dataset_file(self._layout, dataset, name).read_bytes()

    def head(self, dataset: Dataset, name: str, length: int) -> bytes:
        with data.dataset_file(self._layout, dataset, name).open("rb") as file:
            return file.read(length)

    def holdout_labels(self, dataset: Dataset) -> list[str]:
        return data.holdout_labels(self._layout, dataset)

    def keep_options(self, spec: Spec, text: str) -> Asset:
        asset = Asset(kind="file", id=f"{digest(text)}/options.json")
        with self._layout.staged() as folder:
            (folder / "options.json").write_text(text, encoding="utf-8")
            store(self._layout, folder, self._layout.asset(asset).parent)
        return asset

    def receive(self, spec: Spec, dataset: Dataset, parts: Path) -> Dataset:
        with self._layout.staged() as copy:
            shutil.copytree(parts, copy, dirs_exist_ok=True)
            store(self._layout, copy, self._layout.datasets / dataset.id)
        return dataset

    def environment_of(self, spec: Spec, model: Path, trained_in: Environment) -> Environment:
        if trained_in.reference:
            return resolve.ensure_environment(self._layout, packages_of_model(model, trained_in))
        return self.restore_environment(trained_in)

    def ensure_code(self, code: Code) -> None:
        if is_whole(self._layout, self._layout.code / code.version):
            return
        with self._layout.staged() as snapshot:
            copy_code(code, snapshot)
            store(self._layout, snapshot, self._layout.code / code.version)

    def ensure_environment(self, spec: Spec) -> Environment:
        if notice := notice_for(spec):
            emit(Note(notice))
        return resolve.ensure_environment(self._layout, packages_here(spec))

    def preview_environment(self, spec: Spec) -> Environment | None:
        return resolve.preview_environment(self._layout, packages_here(spec))

    def restore_environment(self, environment: Environment) -> Environment:
        return resolve.restore_environment(self._layout, environment)

    def ensure_compute(self, spec: Spec) -> Compute:
        return this_machine(spec.compute)

    def preview_compute(self, spec: Spec) -> Compute:
        return this_machine(spec.compute)
