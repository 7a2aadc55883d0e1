"""Copies data and code on this machine before they are used, so that a name always fits its content."""

import shutil
from pathlib import Path

from retrainer.core.code import hashed
from retrainer.core.datasets import dataset_from
from retrainer.core.errors import TransientError
from retrainer.core.files import file_digest
from retrainer.core.fingerprint import digest
from retrainer.core.records import Code, Dataset, Preparation, Task
from retrainer.training.reader.parts import is_single, parts_of
from retrainer.training.roles import Roles


def version_of(path: Path) -> str:
    if not is_single(path):
        return digest({name: file_digest(part) for name, part in parts_of(path).items()})
    return file_digest(path)[:16]


def copy_data(path: Path, folder: Path, version: str) -> Path:
    """Copies a file, or the parts of a folder or a glob, into `folder`. Returns what to read in its place."""
    for name, part in parts_of(path).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(part, folder / name)
    copy = folder / path.name if is_single(path) else folder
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
    from retrainer.training.preparing import prepare

    rule = preparation.rule
    roles = Roles(
        preparation.target, preparation.drop, rule.columns, rule.columns[0] if rule.by_key else None
    )
    summary = prepare(source, parts, preparation.reading, roles, rule.fraction)
    return dataset_from(summary, version, preparation, task)
