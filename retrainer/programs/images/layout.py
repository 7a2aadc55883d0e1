"""Finds the pictures in some data: a folder for each class, or a table with a column of paths."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ..common.errors import InputError
from ..dataset.read_options import Reading
from ..portable.cells.canonical import name_key
from ..reader.file_formats.dispatch import visit_parts
from ..reader.limits import check_unpacked
from ..reader.notes import Notes
from ..reader.parts import Source
from ..reader.rows import Part
from .files import Files, is_image, is_unnamed

IMAGE, LABEL = "image", "label"
_TABLE = re.compile(r"(?is).+\.(csv|tsv|parquet|xlsx|jsonl)(\.gz)?")
_SPLITS = {"train": 1, "training": 1, "val": 2, "valid": 2, "validation": 2, "test": 3, "testing": 3}
_TRAIN = _SPLITS["train"]
# The share of the rows that have a picture of their own, in a column that is taken for pictures unasked.
_OWN_PICTURES = 0.9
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
    target: str | None = None,
) -> list[PathTable]:
    """Empty for data with no pictures. Without `detect`, a column of paths must be declared.

    A `holdout` that the spec names takes the place of any that the data has of its own.
    """
    own = _tables_in(Files(source), reading, scratch / "listed", detect, drop, target)
    if not (own and holdout):
        return own
    declared = replace(reading, types=plainly(reading, own[0].columns).types)
    if not (held := _tables_in(Files(holdout), declared, scratch / "held", False, drop, target)):
        raise InputError("data.path has pictures, and split.path has none.", "Give both the same columns.")
    return [replace(each, is_holdout=place >= len(own)) for place, each in enumerate([*own, *held])]


def _tables_in(
    files: Files, reading: Reading, scratch: Path, detect: bool, drop: Collection[str], target: str | None
) -> list[PathTable]:
    pictures = [name for name in files.names if is_image(name)]
    tables, labelled = [], []
    # With no pictures among them, the files are the parts of one table, and the first speaks for all.
    for name in filter(_TABLE.fullmatch, files.names) if pictures else () if files.is_zip else files.names:
        table = PathTable(files, name, _on_disk(files, name, scratch), reading, ())
        names, columns = _path_columns(table, detect, drop, is_alone=not pictures)
        if columns:
            tables.append(replace(table, columns=columns))
            labelled += tables[-1:] if target and name_key(target) in map(name_key, names) else []
        elif not pictures:
            break
    # A table with no target is there to be scored, or says something else of the pictures.
    if tables := labelled or ([] if pictures and target == LABEL else tables):
        ranks = {each.name: next((r for r in map(_rank, each.name.split("/")) if r), 0) for each in tables}
        return [replace(each, is_holdout=_is_last(ranks[each.name], ranks.values())) for each in tables]
    return _listings(files, pictures, reading, scratch) if 2 * len(pictures) >= len(files.names) > 0 else []


def _on_disk(files: Files, name: str, scratch: Path) -> Path:
    if not files.is_zip:
        return files.root / name
    check_unpacked(name, files.stamp(name)[0], files.root.stat().st_size)
    (folder := scratch / str(files.names.index(name))).mkdir(parents=True, exist_ok=True)
    (file := folder / PurePosixPath(name).name).write_bytes(files.read(name))
    return file


def _path_columns(
    table: PathTable, detect: bool, drop: Collection[str], *, is_alone: bool
) -> tuple[list[str], list[str]]:
    """All its columns, and those of paths. Among pictures, a file that is no table is a stray one."""
    declared = {name_key(name): kind for name, kind in table.reading.types.items()}
    names, found, files = list[str](), list[str](), table.files

    def are_paths(cells: Any, *, are_needed: bool) -> bool:
        """A picture that many rows lack or share only illustrates them, unless the user says otherwise."""
        some = [each.strip() for each in cells[:_SAMPLE].to_pylist() if not is_unnamed(each)]
        if sum(is_image(each) and "://" not in each for each in some) <= 0.8 * len(some):
            return False
        there = sum(files.has(files.named_by(each, table.name)) for each in some)
        return are_needed or (2 * there >= len(some) and len(cells.unique()) > _OWN_PICTURES * len(cells))

    def look(part: Part) -> bool:
        names.extend(part.names)
        for column, cells in next(part.batches, {}).items():
            # Beside nothing but a target, they are meant even if they are missing.
            kind, are_needed = declared.get(name_key(column)), len(names) <= 2
            if kind == IMAGE or (detect and not kind and are_paths(cells, are_needed=are_needed)):
                found.append(column)
        return True

    try:
        visit_parts(table.file, table.reading, Notes(), look)
    except InputError:
        if is_alone and IMAGE in declared.values():
            raise
    return names, [name for name in found if name_key(name) not in map(name_key, drop)]


def _listings(files: Files, pictures: list[str], reading: Reading, scratch: Path) -> list[PathTable]:
    """A picture's label is the first of its folders, after those that hold them all and one of a split."""
    column = next((name for name, kind in reading.types.items() if kind == IMAGE), IMAGE)
    folders = {name: name.split("/")[:-1] for name in pictures}
    while len({tuple(each[:1]) for each in folders.values()}) == 1 and min(map(len, folders.values())) > 1:
        folders = {name: each[1:] for name, each in folders.items()}
    ranks = {name: _rank(each[0]) if each else 0 for name, each in folders.items()}
    # A class may be called train too, but then no other is named for a split.
    if (
        _TRAIN in {ranks[name] for name in pictures if len(folders[name]) > 1}
        and max(ranks.values()) > _TRAIN
    ):
        folders = {name: each[1:] if ranks[name] else [] for name, each in folders.items()}
        # A test folder whose pictures are in no class is there to be scored.
        labelled = {ranks[name] for name in pictures if folders[name]}
        held = {name for name in pictures if _is_last(ranks[name], labelled)}
    else:
        held = set()
    tables = []
    for is_holdout in sorted({name in held for name in pictures}):
        scratch.mkdir(parents=True, exist_ok=True)
        file = scratch / f"{'holdout' if is_holdout else 'images'}.csv"
        with file.open("w", encoding="utf-8", errors="replace", newline="") as text:
            writer = csv.writer(text, quoting=csv.QUOTE_ALL)
            writer.writerow([column, LABEL])
            writer.writerows([n, next(iter(folders[n]), "")] for n in pictures if (n in held) == is_holdout)
        listing = replace(plainly(reading), delimiter=",")
        tables.append(PathTable(files, file.name, file, listing, [column], is_holdout, is_listing=True))
    return tables


def _rank(name: str) -> int:
    """Of the split that a name such as seg_train or test.csv speaks of. 0 for none."""
    return min((_SPLITS[each] for each in re.findall("[a-z]+", name.lower()) if each in _SPLITS), default=0)


def _is_last(rank: int, ranks: Collection[int]) -> bool:
    return _TRAIN in ranks and rank == max(ranks) > _TRAIN
