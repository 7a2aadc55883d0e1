"""The local prediction log, which only its owner can read, and what monitoring has found in it."""

import shutil
from contextlib import suppress
from pathlib import Path

from retrainer.backends.local.envs import resolve
from retrainer.backends.local.state.layout import Layout
from retrainer.core.data.sql.snapshot import snapshot_version
from retrainer.core.monitoring.store import Files, label_files
from retrainer.core.records import Asset, Environment, Packages
from retrainer.core.spec import Spec
from retrainer.core.system.atomic_files import replacing, write_atomically


class LocalMonitorStore:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def add(self, spec: Spec, file: Path) -> None:
        (folder := self._layout.prediction_log(spec.name)).mkdir(0o700, parents=True, exist_ok=True)
        with replacing(folder / file.name) as draft:
            shutil.copy(file, draft)

    def remove_expired(self, spec: Spec) -> None:
        from retrainer.training.scoring.prediction_log import remove_expired

        assert spec.monitor is not None
        remove_expired(self._layout.prediction_log(spec.name), spec.monitor.retain_seconds)

    def log(self, spec: Spec) -> dict[str, Files]:
        folder = self._layout.prediction_log(spec.name)
        stamps = _stamps({file.name: file for file in sorted(folder.glob("v*"))})
        return {"files": Files(Asset(kind="folder", id=str(folder)), stamps)} if stamps else {}

    def labels(self, spec: Spec, path: Path | str) -> Files | None:
        """A job reads them where they are."""
        if not (files := label_files(Path(path))):
            return None
        name, file = next(iter(files.items()))
        root = file.parents[name.count("/")] if name else file
        return Files(Asset(kind="folder" if name else "file", id=str(root)), _stamps(files))

    def environment(self, spec: Spec) -> Environment:
        return resolve.ensure_environment(self._layout, Packages())

    def read_findings(self, name: str) -> bytes | None:
        file = self._layout.findings(name)
        return file.read_bytes() if file.exists() else None

    def write_findings(self, name: str, text: str) -> None:
        (file := self._layout.findings(name)).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, text)


def _stamps(files: dict[str, Path]) -> dict[str, str]:
    found = {}
    for name, file in files.items():
        with suppress(FileNotFoundError):
            found[name] = snapshot_version(file) or f"{(stat := file.stat()).st_size} {stat.st_mtime_ns}"
    return found
