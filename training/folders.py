"""Reads a file, or a folder of parts as one table."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .errors import InputError, listed
from .reading import Table, read_table


def is_part(name: str) -> bool:
    """Whether a path inside a folder is data. Spark and editors leave files such as _SUCCESS and .lock."""
    return not any(piece.startswith((".", "_", "~$")) or piece == "MLTable" for piece in name.split("/"))


def parts_of(source: Path) -> dict[str, Path]:
    """The files to read, by their names within `source`, in order."""
    if not source.is_dir():
        return {source.name: source}
    files = {path.relative_to(source).as_posix(): path for path in source.rglob("*") if path.is_file()}
    parts = {name: files[name] for name in sorted(files) if is_part(name)}
    if not parts:
        raise InputError(f"The folder {source} holds no data file.", "Check data.path.")
    return parts


def column_names(source: Path, columns: Sequence[str]) -> list[str]:
    first = next(iter(parts_of(source).values()))
    return list(read_table(first, columns=columns, limit=1000).frame.columns)


def read_source(source: Path, columns: Sequence[str]) -> Table:
    """Parts are matched by column name, and every one must have the same names."""
    tables = {name: read_table(path, columns=columns) for name, path in parts_of(source).items()}
    (first_name, first), *others = tables.items()
    for name, table in others:
        if odd := sorted(set(table.frame.columns) ^ set(first.frame.columns)):
            raise InputError(
                f"{name} and {first_name} are parts of one table, but only one has {listed(odd)}.",
                "Give every part the same columns, and keep other files out of the folder.",
            )
    if not others:
        return first
    notes = dict.fromkeys(note for table in tables.values() for note in table.notes)
    return Table(pd.concat([table.frame for table in tables.values()], ignore_index=True), tuple(notes))
