"""Gives every column a name of its own, and leaves out those that are not data."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...portable.cells.canonical import tidied
from ..notes import Notes
from ..rows import NATIVE, Row

# In place of the name of an exported index. No header can hold it.
INDEX = NATIVE
_INDEX_NAME = re.compile(r"(Unnamed: 0(\.\d+)?)?")


def distinct_names(file: str, header: Sequence[str], notes: Notes) -> list[str]:
    names: dict[str, None] = {}
    written = [tidied(title) for title in header]
    taken = set(written)
    for position, title in enumerate(written, 1):
        name, number = title or f"column_{position}", 1
        while name in names or (name != title and name in taken):
            number += 1
            name = f"{title or f'column_{position}'}_{number}"
        if name != title:
            what = "numbered columns that share a name" if title else "named columns that have no name"
            notes.add(file, what, example=repr(name))
        names[name] = None
    return list(names)


def names_of(file: str, header: Row, body: list[Row], notes: Notes, *, keep_first: bool) -> list[str]:
    rows = [row for row in body if sum(map(bool, row)) > 1]
    firsts = [row[0] for row in rows]
    digits = [int(cell) for cell in firsts if cell.isascii() and cell.isdigit() and len(cell) < 20]
    counts = len(digits) >= max(1, len(rows) - 1) and len(set(digits)) > len(digits) / 2
    counts = counts and not keep_first and not all(1800 <= each <= 2100 for each in digits)
    longer = bool(rows) and all(len(row) == len(header) + 1 for row in rows)
    if longer and len(set(firsts)) == len(firsts) and any(row[-1] for row in rows):
        # R writes row names, and no name above them.
        header = ["", *header]
    used = {i for row in body for i, cell in enumerate(row) if cell}
    kept = [i for i, title in enumerate(header) if title or i in used]
    if len(kept) < len(header):
        notes.add(file, "left out columns with no name and no values")
    keep = "To keep it, give column_1 a type in data.types."
    if counts and len(header) > 1 and _INDEX_NAME.fullmatch(header[0]):
        notes.add(file, "left out the first column, which looks like an exported index", remedy=keep)
        return [INDEX, *_placed(file, header, [i for i in kept if i], notes)[1:]]
    return _placed(file, header, kept, notes)


def _placed(file: str, header: Row, kept: list[int], notes: Notes) -> list[str]:
    wanted = set(kept)
    # A column that is left out gets a name that no other has, so that the rest keep their numbers.
    names = distinct_names(file, [t if i in wanted else f"{NATIVE}{i}" for i, t in enumerate(header)], notes)
    return [name if i in wanted else "" for i, name in enumerate(names)]
