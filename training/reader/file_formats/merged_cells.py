"""Gives the value of a cell that is merged down several rows to each of them."""

from __future__ import annotations

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["']""")
# A header is no further down.
_HEADER_ROWS = 40


def filled_down(rows: Iterator[list[str]], file: IO[bytes], sheet: Any) -> Iterator[list[str]]:
    ranges = _ranges(file, sheet)
    # Beside a heading that spans columns, a cell that spans rows is a heading too.
    headings = {top for left, top, right, bottom in ranges if right > left and bottom == top <= _HEADER_ROWS}
    starting = defaultdict(list)
    for left, top, _, bottom in ranges:
        if bottom > top and top not in headings:
            starting[top].append((left - 1, bottom))
    running: dict[int, tuple[int, str]] = {}
    for line, row in enumerate(rows, 1):
        running = {place: each for place, each in running.items() if line <= each[0]}
        # A row with nothing of its own stays empty.
        for place, (_, value) in running.items() if row else ():
            row += [""] * (place + 1 - len(row))
            row[place] = value
        running |= {place: (last, row[place]) for place, last in starting.get(line, ()) if place < len(row)}
        yield row


def _ranges(file: IO[bytes], sheet: Any) -> set[Any]:
    """Left, top, right and bottom of each. openpyxl lists them only for a sheet that is all in memory."""
    from openpyxl.utils import range_boundaries

    found: set[bytes] = set()
    tail = b""
    with zipfile.ZipFile(file) as archive, archive.open(sheet._worksheet_path) as source:
        while piece := source.read(1 << 20):
            found.update(_MERGE.findall(text) if b"mergeCell" in (text := tail + piece) else ())
            tail = piece[-100:]
    return {range_boundaries(each.decode()) for each in found}
