"""Copies data and code on this machine before they are used, so that a name always fits its content."""

import os
import shutil
from pathlib import Path

from retrainer.core.data.preparation import version_of
from retrainer.core.errors import TransientError
from retrainer.core.jobs.code_snapshot import hash_code
from retrainer.core.records import Code
from retrainer.training.reader.parts import Pinned, Source, is_single, length_of, parts_of, path_of
from retrainer.training.reader.table_formats import delta_version


def copy_data(source: Source, folder: Path, version: str, *, whole: bool = False) -> Path:
    """Copies a file, or the parts of a folder or a glob, into `folder`. Returns what to read in its place."""
    path, parts = path_of(source), parts_of(source, whole=whole)
    if not whole and delta_version(name := next(iter(parts))) is not None:
        from retrainer.training.reader.file_formats.delta import save_as_parquet

        if version_of(Pinned(path, frozenset([name]))) != version:
            raise _changed(path)
        save_as_parquet(parts[name], folder / f"{version}.parquet")
        return folder
    for name, part in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(part, folder / name)
        if (length := length_of(source, name)) and length < (folder / name).stat().st_size:
            os.truncate(folder / name, length)
    copy = folder / path.name if is_single(path) else folder
    if version_of(copy, whole=whole) != version:
        raise _changed(path)
    return copy


def _changed(path: Path) -> TransientError:
    return TransientError(f"{path} changed while it was being read.", "Run again once it is written.")


def copy_code(code: Code, folder: Path) -> None:
    for name, path in code.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
        (folder / name).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    if hash_code({name: folder / name for name in code.files}).version != code.version:
        raise TransientError("The code changed while it was being read.", "Run this again.")
