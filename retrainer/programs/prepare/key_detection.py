"""Looks at a table's first rows for the columns that tell rows, or their owners, apart."""

from __future__ import annotations

import re

from ..dataset.column_roles import Hints
from ..dataset.read_options import Reading
from ..portable.cells.canonical import name_key
from ..portable.cells.dates import parse_date
from ..reader.file_formats.dispatch import visit_parts
from ..reader.notes import Notes
from ..reader.parts import Source
from ..reader.rows import NATIVE, Part
from .feature_schema import named_like_a_key

_ROWS = 5000
_MIN_KEYS = 20
_MANY_KEYS = 100
# With more, and few values, it is a shop or a product: too coarse to split by.
_MAX_ROWS_PER_KEY = 25
_CODE = re.compile(r"(?=.*[A-Za-z])(?=.*[0-9@])(?![0-9.]+[eE][+-]?[0-9]+$)(?!.*[0-9]:[0-9])[\w@.#-]+")


def hints_of(source: Source, reading: Reading) -> Hints:
    columns: dict[str, list[str]] = {}

    def gather(part: Part) -> bool:
        if columns and list(columns) != part.names:
            return True
        for batch in part.batches:
            for name, cells in batch.items():
                columns.setdefault(name, []).extend(
                    c.strip().lstrip(NATIVE) for c in cells[:_ROWS].to_pylist()
                )
            rows = len(columns[name])
            if rows >= _ROWS or rows * len(columns) > 200_000:
                return True
        return False

    visit_parts(source, reading, Notes(), gather)
    declared = {name_key(name) for name, kind in reading.types.items() if kind != "text"}
    columns = {name: cells[:_ROWS] for name, cells in columns.items() if name_key(name) not in declared}
    first = [name for name in list(columns)[:1] if len(columns) > 4 and _counts_rows(columns[name])]
    # Such as the day of the export.
    constant = [name for name, cells in columns.items() if len(set(cells)) == 1]
    return Hints(_key(columns), [*first, *constant])


def _key(columns: dict[str, list[str]]) -> str | None:
    sizes = {name: len(set(cells)) for name, cells in columns.items() if cells.count("") <= len(cells) / 100}
    sizes = {name: size for name, size in sizes.items() if size >= _MIN_KEYS}
    named = [
        name
        for name in sorted(sizes, key=lambda name: -sizes[name])
        if named_like_a_key(name) and sizes[name] >= min(_MANY_KEYS, len(columns[name]) / _MAX_ROWS_PER_KEY)
    ]
    if not named:
        distinct = (name for name in sizes if sizes[name] == len(columns[name]))
        return next(
            (n for n in distinct if all(_CODE.fullmatch(c) and not parse_date(c) for c in columns[n])), None
        )
    key = named[0]
    for coarser in named[1:]:
        # An order has one customer, so that keeps more alike rows together. A customer has many agents.
        if sizes[coarser] < sizes[key] == len(set(zip(columns[key], columns[coarser], strict=True))):
            key = coarser
    return key


def _counts_rows(cells: list[str]) -> bool:
    return len(cells) > 10 and any(cells == [str(n) for n in range(low, low + len(cells))] for low in (0, 1))
