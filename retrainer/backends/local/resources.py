"""The local workspace's data, code, environments and compute."""

import shutil
from pathlib import Path

from retrainer.backends.local import data, environments
from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.layout import Layout
from retrainer.core.code import hashed
from retrainer.core.errors import TransientError
from retrainer.core.files import publish
from retrainer.core.records import Code, Compute, Dataset, Environment, Packages, Preparation, Task
from retrainer.core.spec.schema import ComputeSection


class LocalResources:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def ensure_data(self, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
        return data.ensure_data(self._layout, path, preparation, task)

    def preview_data(self, path: Path, preparation: Preparation, task: Task | None) -> Dataset:
        return data.preview_data(self._layout, path, preparation, task)

    def holdout_labels(self, dataset: Dataset) -> list[str]:
        return data.holdout_labels(self._layout, dataset)

    def ensure_code(self, code: Code) -> None:
        if (self._layout.code / code.version).exists():
            return
        with self._layout.staged() as snapshot:
            for name, path in code.files.items():
                (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, snapshot / name)
                (snapshot / name).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
            if hashed({name: snapshot / name for name in code.files}).version != code.version:
                raise TransientError("The code changed while it was being read.", "Run this again.")
            publish(snapshot, self._layout.code / code.version)

    def ensure_environment(self, packages: Packages) -> Environment:
        return environments.ensure_environment(self._layout, packages)

    def preview_environment(self, packages: Packages) -> Environment | None:
        return environments.preview_environment(self._layout, packages)

    def restore_environment(self, environment: Environment) -> Environment:
        return environments.restore_environment(self._layout, environment)

    def ensure_compute(self, compute: ComputeSection) -> Compute:
        return this_machine(compute)

    def preview_compute(self, compute: ComputeSection) -> Compute:
        return this_machine(compute)
