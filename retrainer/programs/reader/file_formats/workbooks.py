"""Reads the cells of a workbook's sheets as text."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from typing import IO, Any

from ...common.errors import InputError, listed, suggest
from ...portable.cells.canonical import folded
from ..notes import Notes
from ..rows import NATIVE, Block, batch_rows

# No sheet can have this name.
EVERY_SHEET = "*"
_NEVER_CALCULATED = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_TEXT_RESULT = re.compile(rb'<c [^>]*t="str"[^>]*>.*?</c>')

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["']""")
# A header is no further down.
_HEADER_ROWS = 40


def sheets_of(
    name: str, file: IO[bytes], wanted: str | None, notes: Notes
) -> Iterator[tuple[str, Iterator[Block]]]:
    """The sheets to read, each with its name as a part of the table."""
    import openpyxl

    if _has_bare_formulas(file):
        remedy = "Open it in a spreadsheet program and save it."
        notes.add(name, "some formulas were never calculated, so they read as blanks", remedy=remedy)
    with _parsing(name):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        chosen = _chosen(name, book.worksheets, wanted, notes)
    for sheet in chosen:
        part = name if len(chosen) == 1 else f"{name} (sheet {sheet.title})"
        yield part, _blocks(name, _filled_down(_rows(sheet), file, sheet))


def _blocks(name: str, lines: Iterator[list[str]]) -> Iterator[Block]:
    rows = enumerate(lines, 1)
    size = 200
    while True:
        with _parsing(name):
            block = list(islice(rows, size))
        if not block:
            return
        size = batch_rows(max(len(row) for _, row in block) or 100)
        yield block


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # About styles and extensions that are not read.
            warnings.simplefilter("ignore")
            yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, SyntaxError) as error:
        raise InputError(f"{name} is a damaged workbook.", "Save it again, as xlsx or CSV.") from error


def _has_bare_formulas(file: IO[bytes]) -> bool:
    with zipfile.ZipFile(file) as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/") and member.endswith(".xml"):
                with archive.open(member) as sheet:
                    if _NEVER_CALCULATED.search(_TEXT_RESULT.sub(b"", sheet.read(1 << 20))):
                        return True
    return False


def _chosen(name: str, sheets: list[Any], wanted: str | None, notes: Notes) -> list[Any]:
    if not sheets:
        raise InputError(f"{name} has no sheet of cells.", "Save it again, as xlsx or CSV.")
    if wanted is not None and wanted != EVERY_SHEET:
        for sheet in sheets:
            if folded(sheet.title) == folded(wanted):
                return [sheet]
        titles = [sheet.title for sheet in sheets]
        raise InputError(f"{name} has no sheet {wanted!r}.", suggest(wanted, titles, "sheets"))
    shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(shown) == 1:
        return shown
    cells = [sum(sum(map(bool, row)) for row in islice(_rows(sheet), 200)) for sheet in shown]
    # A cover or a summary is far smaller than the table.
    sheet = next(sheet for sheet, count in zip(shown, cells, strict=True) if count >= max(cells) / 2)
    headers = [_header(each) for each in shown]
    names = headers[shown.index(sheet)]
    # A later year's sheet may have gained a column.
    alike = [
        each
        for each, own in zip(shown, headers, strict=True)
        if each is sheet or len(own & names) > max(len(own), len(names)) / 2
    ]
    if len(alike) > 1 and wanted is None:
        raise InputError(
            f"{name} has several sheets with the same columns: {listed(each.title for each in alike)}.",
            f'Set data.sheet to the name of one, or to "{EVERY_SHEET}" to read them all.',
        )
    if sum(map(bool, cells)) > len(alike):
        remedy = "data.sheet names another."
        notes.add(
            name, "read only some of its sheets", example=listed(each.title for each in alike), remedy=remedy
        )
    return alike


def _header(sheet: Any) -> set[str]:
    """The cells of the first row that is wider than a title. Empty, if no row follows it."""
    rows = [{folded(cell) for cell in row if cell} for row in islice(_rows(sheet), 40) if row]
    return next((row for row in rows[:-1] if len(row) > max(map(len, rows)) / 2), set())


def _rows(sheet: Any) -> Iterator[list[str]]:
    # Some writers state a wrong size, which would cut the sheet short.
    sheet.reset_dimensions()
    for cells in sheet.iter_rows():
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str | bool):
        return "" if value is None else str(value)
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if not isinstance(value, int | float):
        return str(value)
    if value % 1 or abs(value) >= 1e20:
        # A spreadsheet shows and exports 15 digits. The rest are left over from binary arithmetic.
        return f"{NATIVE}{value:.15g}"
    shown = cell.number_format or ""
    # A code such as 00501 is stored as 501, with a format of zeros.
    return str(int(value)).zfill(len(shown) if set(shown) == {"0"} else 0)


def _filled_down(rows: Iterator[list[str]], file: IO[bytes], sheet: Any) -> Iterator[list[str]]:
    """Gives the value of a cell that is merged down several rows to each of them."""
    ranges = _merged_ranges(file, sheet)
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


def _merged_ranges(file: IO[bytes], sheet: Any) -> set[Any]:
    """Left, top, right and bottom of each. openpyxl lists them only for a sheet that is all in memory."""
    from openpyxl.utils import range_boundaries

    found: set[bytes] = set()
    tail = b""
    with zipfile.ZipFile(file) as archive, archive.open(sheet._worksheet_path) as source:
        while piece := source.read(1 << 20):
            found.update(_MERGE.findall(text) if b"mergeCell" in (text := tail + piece) else ())
            tail = piece[-100:]
    return {range_boundaries(each.decode()) for each in found}
