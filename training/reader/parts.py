"""Finds the files behind a path: itself, those in a folder, or those that a glob matches."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..common.errors import InputError

# Spark, editors and archivers leave files such as _SUCCESS, .lock and __MACOSX beside the data.
_NOT_DATA = re.compile(r"[._].*|~\$.*|MLTable|Thumbs\.db|desktop\.ini|(?i:(readme|licen[cs]e)(\.\w+)?)")

_held: ContextVar[tuple[Path, frozenset[str]] | None] = ContextVar("retrainer_held_parts", default=None)


@contextmanager
def holding(source: Path, names: Iterable[str]) -> Iterator[None]:
    """Inside, a folder or a glob has only these parts, whatever else arrives while it is being read."""
    token = _held.set((source, frozenset(names)))
    try:
        yield
    finally:
        _held.reset(token)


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


def parts_of(source: Path, *, whole: bool = False) -> dict[str, Path]:
    """The files to read, in order, by their names below the folder that holds them all."""
    parts = parts_present(source, whole=whole)
    if (held := _held.get()) and held[0] == source:
        parts = {name: path for name, path in parts.items() if name in held[1]}
    if not parts and is_single(source):
        raise InputError(f"There is no data file at {source}.", "Check the path.")
    if not parts:
        found = "holds" if source.is_dir() else "matches"
        raise InputError(f"{source} {found} no data file.", "Check the path.")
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
