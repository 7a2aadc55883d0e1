"""The local workspace's data, code, environments and compute."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from retrainer.backends.local import data
from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.envs import resolve
from retrainer.backends.local.envs.azure_equivalents import notice_for, packages_here
from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.state.checksums import is_whole, store
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.store import LocalStore, stamps_of
from retrainer.core.base.atomic_files import publish
from retrainer.core.base.damage import reading
from retrainer.core.base.events import Note, emit
from retrainer.core.code.dependencies import packages_of_model
from retrainer.core.code.snapshot import copy_code
from retrainer.core.data.local_table import LocalTable
from retrainer.core.data.preparation import source_of
from retrainer.core.data.sql.snapshot import snapshot_version
from retrainer.core.records import (
    Asset,
    Code,
    Compute,
    Dataset,
    Environment,
    Lineage,
    ModelVersion,
    Packages,
    Run,
    Target,
)
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.compute import ComputeSection
from retrainer.core.workspace.listing import label_files
from retrainer.core.workspace.protocols import Resources
from retrainer.core.workspace.store import Files


class LocalResources(Resources):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def ensure_data(
        self, spec: Spec, champion: ModelVersion | None, run: Run, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        if spec.data.target is None:
            return data.opaque_data(self._layout, source_of(spec, run.pinned), store=True)
        table = LocalTable(spec, champion, run.pinned, rival_cutoffs, LocalStore(self._layout), keeps=True)
        found = table.noted(data.ensure_data(self._layout, table))
        if champion and champion.lineage:
            # The new rows are checked against it.
            data.restore_dataset(self._layout, champion.lineage.data)
        return found

    def preview_data(
        self, spec: Spec, champion: ModelVersion | None, rival_cutoffs: Sequence[float] = ()
    ) -> Dataset:
        if spec.data.target is None:
            return data.opaque_data(self._layout, spec.data.local, store=False)
        table = LocalTable(spec, champion, None, rival_cutoffs, LocalStore(self._layout))
        return table.noted(data.preview_data(self._layout, table))

    def part(self, dataset: Dataset, name: str, length: int | None = None) -> bytes:
        with reading(data.dataset_file(self._layout, dataset, name)) as file, file.open("rb") as opened:
            content = opened.read(length)
            if file.suffix == ".json":
                # A folder may have no checksums to show damage.
                json.loads(content)
        return content

    def labels(self, spec: Spec, path: Path | str) -> Files | None:
        """A job reads them where they are."""
        if not (files := label_files(Path(path))):
            return None
        name, file = next(iter(files.items()))
        root = file.parents[name.count("/")] if name else file
        stamps = {
            name: snapshot_version(files[name]) or each.version for name, each in stamps_of(files).items()
        }
        return Files(Asset(kind="folder" if name else "file", id=str(root)), stamps)

    def receive(self, spec: Spec, lineage: Lineage, model: Path, parts: Path) -> Lineage:
        environment = environment_for(self._layout, model, lineage.environment)
        with self._layout.staged() as rows, self._layout.staged() as files:
            store(
                self._layout,
                shutil.copytree(parts, rows, dirs_exist_ok=True),
                self._layout.datasets / lineage.data.id,
            )
            publish(shutil.copytree(model, files, dirs_exist_ok=True), self._layout.models / lineage.source)
        return lineage.model_copy(update={"environment": environment})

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

    def reader_environment(self, spec: Spec) -> Environment:
        return resolve.ensure_environment(self._layout, Packages())

    def ensure_compute(self, spec: Spec) -> Compute:
        return this_machine(spec.compute)

    def preview_compute(self, spec: Spec) -> Compute:
        return this_machine(spec.compute)

    def targets(self) -> list[Target]:
        statuses = [job.status for job in LocalJobs(self._layout).list()]
        use = {"running_jobs": statuses.count("running"), "queued_jobs": statuses.count("queued")}
        name = this_machine(ComputeSection()).name
        return [Target(name=name, type="local", state="running", nodes=1, max_nodes=1).model_copy(update=use)]


def environment_for(layout: Layout, model: Path, trained_in: Environment) -> Environment:
    """One on this machine in which the model loads, wherever it was trained."""
    if trained_in.reference:
        return resolve.ensure_environment(layout, packages_of_model(model, trained_in))
    return resolve.restore_environment(layout, trained_in)
