"""Finds the files behind a path: itself, those in a folder, or those that a glob matches."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..common.errors import InputError

# Spark, editors and archivers leave files such as _SUCCESS, .lock and __MACOSX beside the data.
_NOT_DATA = re.compile(r"[._].*|~\$.*|MLTable|Thumbs\.db|desktop\.ini|(?i:(readme|licen[cs]e)(\.\w+)?)")


@dataclass(frozen=True)
class Pinned:
    """A file, a folder or a glob that has only these parts, whatever else arrives while it is being read."""

    path: Path
    names: frozenset[str]
    # For each part that is still growing: how many of its bytes a snapshot takes.
    lengths: Mapping[str, int] = field(default_factory=dict)


Source = Path | Pinned


def path_of(source: Source) -> Path:
    return source.path if isinstance(source, Pinned) else source


def length_of(source: Source, name: str) -> int | None:
    """How many bytes of a part count. None for all of them."""
    return source.lengths.get(name) if isinstance(source, Pinned) else None


def is_part(name: str, *, whole: bool = False) -> bool:
    """Of data that is passed on `whole`, only hidden files are left out."""
    if whole:
        return not any(piece.startswith(".") for piece in name.split("/"))
    return not any(_NOT_DATA.fullmatch(piece) for piece in name.split("/"))


def is_pattern(source: Path) -> bool:
    """A file that exists is never a pattern, whatever its name."""
    return not source.exists() and any(mark in _split(source)[1] for mark in "*?[")


def is_single(source: Path) -> bool:
    return not source.is_dir() and not is_pattern(source)


def parts_of(source: Source, *, whole: bool = False) -> dict[str, Path]:
    """The files to read, in order, by their names below the folder that holds them all."""
    parts = parts_present(path := path_of(source), whole=whole)
    if isinstance(source, Pinned):
        parts = {name: part for name, part in parts.items() if name in source.names}
    if not parts and is_single(path):
        raise InputError(f"There is no data file at {path}.", "Check the path.")
    if not parts:
        raise InputError(f"{path} {'holds' if path.is_dir() else 'matches'} no data file.", "Check the path.")
    return parts


def parts_present(source: Path, *, whole: bool = False) -> dict[str, Path]:
    """The parts that are there now, which may be none."""
    if is_single(source):
        return {source.name: source} if source.is_file() else {}
    root, pattern = (source, "**/*") if source.is_dir() else _split(source)
    try:
        files = {path.relative_to(root).as_posix(): path for path in root.glob(pattern) if path.is_file()}
    except ValueError:
        raise InputError(f"{source} is not a valid pattern.", "** must be a whole folder's name.") from None
    return {name: files[name] for name in sorted(files) if is_part(name, whole=whole)}


def _split(pattern: Path) -> tuple[Path, str]:
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    return root, pattern.relative_to(root).as_posix()
