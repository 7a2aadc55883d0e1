"""Looks at a table's first rows for the columns that tell rows, or their owners, apart."""

from __future__ import annotations

import re
from pathlib import Path

from .cells import name_key
from .features import named_like_a_key
from .portable.dates import parse_date
from .reader.formats import visit_parts
from .reader.notes import Notes
from .reader.rows import NATIVE, Part
from .reader.settings import Reading
from .roles import Hints

_ROWS = 5000
_MIN_KEYS = 20
# With more, it is a shop or a product: a category, and too coarse to split by.
_MAX_ROWS_PER_KEY = 25
_CODE = re.compile(r"(?=.*[A-Za-z])(?=.*[0-9@])(?![0-9.]+[eE][+-]?[0-9]+$)(?!.*[0-9]:[0-9])[\w@.#-]+")


def hints_of(source: Path, reading: Reading) -> Hints:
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
    keys = {name: rank for name, cells in columns.items() if (rank := _as_key(name, cells))}
    first = [name for name in list(columns)[:1] if len(columns) > 4 and _counts_rows(columns[name])]
    return Hints(min(keys, key=keys.__getitem__, default=None), first)


def _as_key(name: str, cells: list[str]) -> tuple[bool, int] | None:
    """Its rank as a key. Of an order's and a customer's id, the coarser keeps more alike rows together."""
    distinct = len(set(cells))
    if distinct < _MIN_KEYS or cells.count("") > len(cells) / 100:
        return None
    if named_like_a_key(name):
        return (False, distinct) if len(cells) <= _MAX_ROWS_PER_KEY * distinct else None
    if distinct == len(cells) and all(_CODE.fullmatch(cell) and not parse_date(cell) for cell in cells):
        return True, distinct
    return None


def _counts_rows(cells: list[str]) -> bool:
    return len(cells) > 10 and any(cells == [str(n) for n in range(low, low + len(cells))] for low in (0, 1))
