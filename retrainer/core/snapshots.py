"""Copies data and code on this machine before they are used, so that a name always fits its content."""

import shutil
from pathlib import Path

from retrainer.core.code import hashed
from retrainer.core.datasets import dataset_from
from retrainer.core.errors import TransientError
from retrainer.core.files import file_digest
from retrainer.core.fingerprint import digest
from retrainer.core.records import Code, Dataset, Preparation, Task
from retrainer.training.folders import parts_of
from retrainer.training.preparing import prepare


def version_of(path: Path) -> str:
    if path.is_dir():
        return digest({name: file_digest(part) for name, part in parts_of(path).items()})
    return file_digest(path)[:16]


def copy_data(path: Path, folder: Path, version: str) -> Path:
    """Copies a file, or a folder's parts, into `folder`. Returns what to read in its place."""
    for name, part in parts_of(path).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(part, folder / name)
    copy = folder if path.is_dir() else folder / path.name
    if version_of(copy) != version:
        raise TransientError(f"{path} changed while it was being read.", "Run again once it is written.")
    return copy


def copy_code(code: Code, folder: Path) -> None:
    for name, path in code.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
        (folder / name).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    if hashed({name: folder / name for name in code.files}).version != code.version:
        raise TransientError("The code changed while it was being read.", "Run this again.")


def prepared(source: Path, parts: Path, version: str, preparation: Preparation, task: Task | None) -> Dataset:
    """Splits `source` into the folder `parts`."""
    summary = prepare(
        source,
        parts,
        target=preparation.target,
        columns=preparation.columns,
        drop=preparation.drop,
        na_values=preparation.na_values,
        split_columns=preparation.rule.columns,
        fraction=preparation.rule.fraction,
    )
    return dataset_from(summary, version, preparation, task)
