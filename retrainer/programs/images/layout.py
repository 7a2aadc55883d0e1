"""Finds the pictures in some data: a folder for each class, or a table with a column of paths."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..common.errors import InputError
from ..dataset.read_options import Reading
from ..portable.cells.canonical import name_key
from ..reader.file_formats.dispatch import visit_parts
from ..reader.limits import check_unpacked
from ..reader.notes import Notes
from ..reader.parts import Source
from ..reader.rows import Part
from .files import Files, is_image

IMAGE, LABEL = "image", "label"
_TABLE = re.compile(r"(?is).+\.(csv|tsv|parquet|xlsx|jsonl)(\.gz)?")
_SPLITS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
_SAMPLE = 200


@dataclass(frozen=True)
class PathTable:
    """`name` is its place among the `files`, from which its paths start. `file` is where to read it."""

    files: Files
    name: str
    file: Path
    reading: Reading
    columns: Sequence[str]
    is_holdout: bool = False
    # It lists a folder, so no person wrote its paths.
    is_listing: bool = False


def plainly(reading: Reading, images: Sequence[str] = ()) -> Reading:
    """For a CSV file that we write of the same cells."""
    kept = {key: getattr(reading, key) for key in ("na_values", "types", "decimal", "date_order")}
    kept["types"] = {**reading.types, **dict.fromkeys(images, IMAGE)}
    return Reading(**kept, header_row=1, first_row=2, footer_rows=0, encoding="utf-8")


def all_tables(
    source: Source,
    holdout: Path | None,
    reading: Reading,
    scratch: Path,
    *,
    detect: bool = True,
    drop: Collection[str] = (),
) -> list[PathTable]:
    """Those of the data, and of a holdout that the spec names, which takes the place of any of its own."""
    own = tables_of_paths(source, reading, scratch / "listed", detect=detect, drop=drop)
    if not (own and holdout):
        return own
    declared = replace(reading, types=plainly(reading, own[0].columns).types)
    if not (held := tables_of_paths(holdout, declared, scratch / "held", detect=False, drop=drop)):
        raise InputError("data.path has pictures, and split.path has none.", "Give both the same columns.")
    return [replace(each, is_holdout=place >= len(own)) for place, each in enumerate([*own, *held])]


def tables_of_paths(
    source: Source, reading: Reading, scratch: Path, *, detect: bool = True, drop: Collection[str] = ()
) -> list[PathTable]:
    """Empty for data with no pictures. Without `detect`, a column of paths must be declared."""
    files = Files(source)
    pictures = [name for name in files.names if is_image(name)]
    tables = []
    # With no pictures among them, the files are the parts of one table, and the first speaks for all.
    for name in filter(_TABLE.fullmatch, files.names) if pictures else () if files.is_zip else files.names:
        file = _on_disk(files, name, scratch)
        if columns := _path_columns(files, name, file, reading, detect, drop, strict=not pictures):
            tables.append(PathTable(files, name, file, reading, columns))
        elif not pictures:
            break
    if tables:
        held = _held_out([each.name for each in tables], depth=0)
        return [replace(each, is_holdout=each.name in held) for each in tables]
    return _listings(files, pictures, reading, scratch) if 2 * len(pictures) >= len(files.names) > 0 else []


def _on_disk(files: Files, name: str, scratch: Path) -> Path:
    if not files.is_zip:
        return files.root / name
    check_unpacked(name, files.stamp(name)[0], files.root.stat().st_size)
    (folder := scratch / str(files.names.index(name))).mkdir(parents=True, exist_ok=True)
    (file := folder / PurePosixPath(name).name).write_bytes(files.read(name))
    return file


def _path_columns(
    files: Files,
    name: str,
    file: Path,
    reading: Reading,
    detect: bool,
    drop: Collection[str],
    *,
    strict: bool,
) -> list[str]:
    """Unless `strict`, a file that is no table is a stray one."""
    declared, dropped, found = {name_key(k): v for k, v in reading.types.items()}, {*map(name_key, drop)}, []

    def look(part: Part) -> bool:
        for column, cells in next(part.batches, {}).items():
            paths = [each for each in cells[:_SAMPLE].to_pylist() if each.strip()]
            kind: str | None = declared.get(name_key(column))
            if detect and not kind and sum(is_image(e.strip()) for e in paths) > 0.8 * len(paths):
                there = sum(files.has(files.named_by(each, name)) for each in paths)
                # Beside nothing but a target, they are meant even if they are missing.
                kind = IMAGE if 2 * there >= len(paths) or len(part.names) == 2 else None
            if kind == IMAGE and name_key(column) not in dropped:
                found.append(column)
        return True

    try:
        visit_parts(file, reading, Notes(), look)
    except InputError:
        if strict and IMAGE in declared.values():
            raise
    return found


def _listings(files: Files, pictures: list[str], reading: Reading, scratch: Path) -> list[PathTable]:
    """A picture's label is the first of its folders, after one that holds them all and one of a split."""
    column = next((name for name, kind in reading.types.items() if kind == IMAGE), IMAGE)
    held, labels = _held_out(pictures, depth=1), _below_shared_folders(pictures)
    if {each[0].lower() for each in labels.values() if len(each) > 1} <= _SPLITS.keys():
        labels = {name: each[1:] for name, each in labels.items()}
    tables = []
    for is_holdout in dict.fromkeys(sorted(name in held for name in pictures)):
        scratch.mkdir(parents=True, exist_ok=True)
        file = scratch / f"{'holdout' if is_holdout else 'images'}.csv"
        with file.open("w", encoding="utf-8", errors="replace", newline="") as text:
            writer = csv.writer(text, quoting=csv.QUOTE_ALL)
            writer.writerow([column, LABEL])
            for name in (each for each in pictures if (each in held) == is_holdout):
                writer.writerow([name, labels[name][0] if len(labels[name]) > 1 else ""])
        listing = replace(plainly(reading), delimiter=",")
        tables.append(PathTable(files, file.name, file, listing, [column], is_holdout, is_listing=True))
    return tables


def _below_shared_folders(names: Collection[str]) -> dict[str, list[str]]:
    """Each path's pieces, without the folders that hold them all."""
    pieces = {name: name.split("/") for name in names}
    while len({each[0] for each in pieces.values()}) == 1 and min(map(len, pieces.values())) > 2:
        pieces = {name: each[1:] for name, each in pieces.items()}
    return pieces


def _held_out(names: Collection[str], depth: int) -> set[str]:
    """Those of the last split, if the top of every path is named for one. `depth` is 1 for a folder."""
    pieces = {name: name.split("/") for name in names}
    while len({each[0] for each in pieces.values()}) == 1 and min(map(len, pieces.values())) > 1:
        pieces = {name: each[1:] for name, each in pieces.items()}
    ranks = {
        name: _SPLITS.get(each[0].partition(".")[0].lower())
        for name, each in pieces.items()
        if len(each) > depth
    }
    if None in ranks.values() or 0 not in ranks.values():
        return set()
    if depth:
        # A test folder whose pictures are in no class is there to be scored.
        ranks = {name: rank for name, rank in ranks.items() if len(pieces[name]) > 2}
    last = max(filter(None, ranks.values()), default=None)
    return {name for name, rank in ranks.items() if rank and rank == last}
