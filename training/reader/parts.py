"""Finds the files behind a path: itself, those in a folder, or those that a glob matches."""

from __future__ import annotations

import re
from pathlib import Path

from ..errors import InputError

# Spark, editors and archivers leave files such as _SUCCESS, .lock and __MACOSX beside the data.
_NOT_DATA = re.compile(r"[._].*|~\$.*|MLTable|Thumbs\.db|desktop\.ini|(?i:(readme|licen[cs]e)(\.\w+)?)")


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
    if is_single(source):
        if not source.is_file():
            raise InputError(f"There is no data file at {source}.", "Check the path.")
        return {source.name: source}
    root, pattern = (source, "**/*") if source.is_dir() else _split(source)
    try:
        files = {path.relative_to(root).as_posix(): path for path in root.glob(pattern) if path.is_file()}
    except ValueError:
        raise InputError(f"{source} is not a valid pattern.", "** must be a whole folder's name.") from None
    parts = {name: files[name] for name in sorted(files) if is_part(name, whole=whole)}
    if not parts:
        found = "holds" if source.is_dir() else "matches"
        raise InputError(f"{source} {found} no data file.", "Check the path.")
    return parts


def _split(pattern: Path) -> tuple[Path, str]:
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    return root, pattern.relative_to(root).as_posix()
