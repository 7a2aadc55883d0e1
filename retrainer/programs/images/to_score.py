"""Pictures to score: a folder, a zip or a table of paths."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..common.errors import InputError, listed
from ..dataset.read_options import Reading
from ..reader.notes import Notes
from ..reader.parts import Pinned
from .layout import PathTable, all_tables
from .snapshot import take_snapshot, write_tables


def _tables(source: Path, columns: Sequence[str], scratch: Path) -> list[PathTable]:
    reading = Reading(types=dict.fromkeys(columns, "image"))
    if not (tables := all_tables(source, None, reading, scratch, detect=False)):
        raise InputError(
            f"The model takes pictures, and {source.name} has none.",
            f"Give a folder or a zip of them, or a table with their paths in {listed(columns)}.",
        )
    return tables


def stage_pictures(source: Path, columns: Sequence[str], folder: Path) -> tuple[Pinned, Sequence[str]]:
    """Fills `folder` with the pictures, and tables that name them. Returns those tables, and notes."""
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        snapshot = take_snapshot(
            _tables(source, columns, Path(scratch, "listed")), Path(scratch), scoring=True
        )
        snapshot.store((), lambda name, content: (folder / name).write_bytes(content))
        names = frozenset(Path(shutil.copy(each, folder)).name for each in snapshot.data.iterdir())
    return Pinned(folder, names), snapshot.notes


@contextmanager
def with_paths(source: Path, columns: Sequence[str]) -> Iterator[Path]:
    """The same rows as `stage_pictures` gives, with each picture's own path."""
    with tempfile.TemporaryDirectory() as scratch:
        write_tables(
            _tables(source, columns, Path(scratch, "listed")), Path(scratch), None, Notes(), scoring=True
        )
        yield Path(scratch, "data")
