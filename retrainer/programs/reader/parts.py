"""Finds the files behind a path: itself, those in a folder, or those that a glob matches."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from ..common.errors import InputError
from .table_formats import DELTA, METADATA, is_partition, may_be_in_a_table, newest_commit, refuse_tables

# Spark, editors and archivers leave files such as _SUCCESS, .lock and __MACOSX beside the data.
_NOT_DATA = re.compile(r"[._].*|~\$.*|MLTable|Thumbs\.db|desktop\.ini|(?i:(readme|licen[cs]e)(\.\w+)?)")
# A Path has made one slash of the two.
_URL = re.compile(r"(?:^|/)(\w[\w+:]+):/")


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
    *folders, file = name.split("/")
    return not any(_NOT_DATA.fullmatch(each) for each in (file, *filterfalse(is_partition, folders)))


def parts_among(where: object, names: Collection[str], *, whole: bool = False) -> list[str]:
    """Which of the files in a folder or an archive are its data, in order."""
    if not whole:
        refuse_tables(where, names)
    return sorted(name for name in names if is_part(name, whole=whole))


def is_pattern(source: Path) -> bool:
    """A file that exists is never a pattern, whatever its name."""
    return not source.exists() and any(mark in _split(source)[1] for mark in "*?[")


def is_single(source: Path) -> bool:
    return not source.is_dir() and not is_pattern(source)


def parts_of(source: Source, *, whole: bool = False) -> dict[str, Path]:
    """The files to read, in order, by their names below the folder that holds them all."""
    path = path_of(source)
    if isinstance(source, Pinned) and not is_single(path):
        root = path if path.is_dir() else _split(path)[0]
        parts = {name: root / name for name in sorted(source.names) if (root / name).is_file()}
    else:
        parts = parts_present(path, whole=whole)
    if not parts and (url := _URL.search(str(path))):
        # The rest of a URL may be a password.
        raise InputError(
            f"The data is given as a {url[1]} URL, not as a path.",
            "A database goes in the spec's data.sql. Download or export anything else to a file.",
        )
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
    if source.is_dir() and not whole and (commit := newest_commit(_metadata_in(root, DELTA))):
        return {commit: root / commit}
    try:
        files = {path.relative_to(root).as_posix(): path for path in root.glob(pattern) if path.is_file()}
    except ValueError:
        raise InputError(f"{source} is not a valid pattern.", "** must be a whole folder's name.") from None
    except RecursionError:
        raise InputError(
            f"{source} has folders that are nested too deeply.", "Name the folder that holds the files."
        ) from None
    if not whole and may_be_in_a_table(files):
        # A pattern may match only some of a table's files, and a folder may be one of its partitions.
        for folder in sorted({each for file in files.values() for each in file.absolute().parents}):
            if not (source.is_dir() and folder.is_relative_to(root.absolute())):
                refuse_tables(folder, _metadata_in(folder, *METADATA), around=True)
    return {name: files[name] for name in parts_among(root, files, whole=whole)}


def _metadata_in(folder: Path, *formats: str) -> list[str]:
    places = [METADATA[each][0] for each in formats]
    return [f"{place}/{file.name}" for place in places for file in (folder / place).glob("*")]


def _split(pattern: Path) -> tuple[Path, str]:
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    return root, pattern.relative_to(root).as_posix()
