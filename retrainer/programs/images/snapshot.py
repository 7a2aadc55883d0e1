"""Writes tables of paths again, with each picture's stored name in place of its path."""

from __future__ import annotations

import csv
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..checks.image_measures import is_blank
from ..common.errors import InputError, listed
from ..common.files import PATHS_FILE
from ..common.job import write_json
from ..dataset.column_roles import Options
from ..dataset.read_options import Reading
from ..portable.cells.images import HASH_LENGTH, STORED_NAME, ImageError, as_seen, content_hash, opened
from ..portable.vector_cache import VectorCache
from ..reader.file_formats.dispatch import visit_parts
from ..reader.notes import Notes
from ..reader.rows import NATIVE, Part
from .files import MAX_BYTES, Files, is_unnamed
from .layout import PathTable, all_tables, plainly
from .near_copies import SIDE, components

# In a folder of stored pictures. The number is the version of a `_SURVEY`.
SURVEYS_FOLDER = ".surveys/1"
_SURVEY = np.dtype([("name", "S32"), ("blank", "?"), ("thumbnail", "u1", (SIDE, SIDE, 3))])
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "HEIF": "heic"}
_THREADS, _AT_ONCE = 8, 2000
# More unreadable pictures than both of these are no slip.
_FEW, _SHARE = 5, 0.05


class Place(NamedTuple):
    files: Files
    name: str


@dataclass(frozen=True)
class Snapshot:
    """`data` and `holdout` are folders of CSV files, in which the `columns` name pictures."""

    data: Path
    holdout: Path | None
    columns: Sequence[str]
    # By stored name.
    pictures: Mapping[str, Place]
    notes: Sequence[str]

    def write_paths(self, parts: Path) -> None:
        """Beside a dataset's parts, so that a report can say where a picture came from."""
        write_json(parts / PATHS_FILE, {name: place.name for name, place in self.pictures.items()})

    def store(self, stored: Collection[str], put: Callable[[str, bytes], object]) -> None:
        """Puts each picture that is not among the `stored` names."""

        def one(name: str) -> None:
            files, path = self.pictures[name]
            if content_hash(content := files.read(path)) not in name:
                raise InputError(f"{path} changed while it was being read.", "Run again once it is written.")
            put(name, content)

        with ThreadPoolExecutor(_THREADS) as pool:
            for _ in pool.map(one, self.pictures.keys() - set(stored)):
                pass


def snapshot_options(options: Options, columns: Sequence[str], holdout: str | None) -> Options:
    """How to read a snapshot of data that has these options. `holdout` is the version of its holdout."""
    reading = asdict(plainly(options.reading, columns))
    settings = {
        key: each for key, each in reading.items() if each != getattr(Reading(), key) and key != "na_values"
    }
    return replace(options, columns=(), settings=settings, holdout=holdout)


class Readable(NamedTuple):
    source: Path
    reading: Reading
    holdout: Path | None = None
    notes: Sequence[str] = ()


@contextmanager
def readable(source: Path, reading: Reading, target: str | None = None) -> Iterator[Readable]:
    """For a look at any data: itself, or a snapshot if it has pictures."""
    with tempfile.TemporaryDirectory() as scratch:
        if not (tables := all_tables(source, None, reading, Path(scratch), target=target)):
            yield Readable(source, reading)
            return
        taken = take_snapshot(tables, Path(scratch))
        yield Readable(taken.data, plainly(reading, taken.columns), taken.holdout, taken.notes)


def take_snapshot(
    tables: Sequence[PathTable],
    folder: Path,
    stored: Collection[str] = (),
    cache: VectorCache | None = None,
    *,
    scoring: bool = False,
) -> Snapshot:
    """A picture keeps the name that it is `stored` under, and so its side of the split.

    A row whose picture cannot be read is left out. For `scoring` it stays, with a blank.
    """
    uses, notes = Counter[Place | None](), Notes()
    for table in tables:
        _visit(table, Notes(), lambda _, rows: uses.update(p for _, row in rows for p in row), scoring)
    surveys, problems = _surveyed([place for place in uses if place], cache or VectorCache(None))
    causes = [f"{problem} ({listed(paths, 5)})" for problem, paths in problems.items()]
    said = "; ".join([*causes, *([f"is not named, in {uses[None]:,} of the rows"] if uses[None] else [])])
    lost = sum(count for place, count in uses.items() if place not in surveys)
    if not surveys or lost - (uses[None] if scoring else 0) > max(_FEW, _SHARE * uses.total()):
        raise InputError(
            f"{lost:,} of {uses.total():,} rows have no picture that can be read. It {said}.",
            "Mend or remove those, or add the column to data.drop. Paths start from their table's folder.",
        )
    names = _names(surveys, stored, near_copies=not scoring)
    write_tables(tables, folder, names, notes, scoring=scoring)
    fate = "No prediction for" if scoring else "Left out"
    lines = [f"{fate} {lost:,} of {uses.total():,} rows, where the picture {said}."] if lost else []
    if blank := [place.name for place, each in surveys.items() if each["blank"]]:
        lines.append(f"Blank frames, {len(blank):,} in all: {listed(blank, 5)}.")
    return Snapshot(
        folder / "data",
        folder / "holdout" if (folder / "holdout").exists() else None,
        tables[0].columns,
        {name: place for place, name in names.items()},
        [*notes.lines(), *lines],
    )


# Each row's cells, and the place of each of its pictures.
Rows = Iterator[tuple[list[str], list[Place | None]]]


def _visit(table: PathTable, notes: Notes, visit: Callable[[Part, Rows], object], scoring: bool) -> None:
    def place_of(cell: str) -> Place | None:
        if table.is_listing:
            return Place(table.files, cell)
        if is_unnamed(cell):
            return None
        table.files.check_inside(name := table.files.named_by(cell, table.name), table.name)
        return Place(table.files, name)

    def rows(part: Part) -> Rows:
        for batch in part.batches:
            for row in zip(*(batch[name].to_pylist() for name in part.names), strict=True):
                yield list(row), [place_of(row[part.names.index(name)]) for name in table.columns]

    visit_parts(table.file, table.reading, notes, lambda part: visit(part, rows(part)), scoring=scoring)


def write_tables(
    tables: Sequence[PathTable],
    folder: Path,
    names: Mapping[Place, str] | None,
    notes: Notes,
    *,
    scoring: bool,
) -> None:
    """Each cell stays as it was written, and with no `names` the paths do too."""
    numbers = count()

    def write(table: PathTable, part: Part, rows: Rows) -> None:
        (side := folder / ("holdout" if table.is_holdout and not scoring else "data")).mkdir(exist_ok=True)
        # Semicolons are a sign of decimal commas.
        delimiter = ";" if "semicolons" in part.format else ","
        with (side / f"part-{next(numbers):06}.csv").open("w", encoding="utf-8", newline="") as text:
            writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL)
            writer.writerow(part.names)
            # By content, so that renaming a file changes nothing.
            in_order = table.is_listing and names and not scoring
            for cells, places in sorted(rows, key=partial(_content_of, names)) if in_order else rows:
                found = [names.get(place, "") if place else "" for place in places] if names else []
                for column, name in zip(table.columns, found, strict=False):
                    cells[part.names.index(column)] = name
                if scoring or all(found):
                    writer.writerow([cell.lstrip(NATIVE) for cell in cells])

    for table in tables:
        _visit(table, notes, partial(write, table), scoring)


def _content_of(names: Any, row: tuple[list[str], list[Place | None]]) -> tuple[str, list[str]]:
    return names.get(row[1][0], ""), row[0][1:]


def _surveyed(places: Sequence[Place], cache: VectorCache) -> tuple[dict[Place, Any], dict[str, list[str]]]:
    """Those that can be read, and the others by what is wrong with them."""
    problems, keys = defaultdict(list), {}
    for place in places:
        if not place.files.has(place.name):
            problems["is missing"].append(place.name)
        elif (stamp := place.files.stamp(place.name))[0] > MAX_BYTES:
            problems[f"has more than the limit of {MAX_BYTES >> 20} MiB"].append(place.name)
        else:
            keys[place] = content_hash(stamp[1].encode(errors="replace"))
    known = cache.get(keys.values())
    unknown = [place for place, key in keys.items() if key not in known]
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(unknown), _AT_ONCE):
            some, found = unknown[start : start + _AT_ONCE], {}
            for place, each in zip(some, pool.map(_survey, some), strict=True):
                if isinstance(each, str):
                    problems[each].append(place.name)
                else:
                    found[keys[place]] = each
            cache.add(found)
            known |= found
    return {place: known[key] for place, key in keys.items() if key in known}, problems


def _survey(place: Place) -> Any:
    """A `_SURVEY`, or what is wrong."""
    try:
        with opened(content := place.files.read(place.name)) as image:
            suffix, picture = _SUFFIXES.get(image.format, image.format.lower()), as_seen(image, 4 * SIDE)
    except ImageError as error:
        return str(error)
    except OSError:
        return "cannot be opened"
    thumbnail = np.asarray(picture.resize((SIDE, SIDE), reducing_gap=3))
    return np.array((f"{content_hash(content)}.{suffix}", is_blank(picture), thumbnail), _SURVEY)


def _names(surveys: Mapping[Place, Any], stored: Collection[str], *, near_copies: bool) -> dict[Place, str]:
    plain = {place: each["name"].item().decode() for place, each in surveys.items()}
    if not near_copies:
        return plain
    # Of two names, which runs that raced may have given, every later run takes the same.
    kept = {found[1]: found[0] for found in map(STORED_NAME.fullmatch, sorted(stored)) if found}
    distinct = dict(
        sorted(
            (name, surveys[place]["thumbnail"]) for name, place in {n: p for p, n in plain.items()}.items()
        )
    )
    names = {name: kept[name[:HASH_LENGTH]] for name in distinct if name[:HASH_LENGTH] in kept}
    numbers = components(
        np.stack(list(distinct.values())), np.array([name not in names for name in distinct])
    )
    groups: dict[int, str] = {}
    for name, number in sorted(zip(distinct, numbers, strict=True), key=lambda each: each[0] not in names):
        group = groups.setdefault(number, names.get(name, name)[:HASH_LENGTH])
        names.setdefault(name, name if name.startswith(group) else f"{group}-{name}")
    return {place: names[name] for place, name in plain.items()}
