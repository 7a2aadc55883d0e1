"""Reads the cells of an xlsx sheet as text."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from typing import IO, Any

from ...common.cells import folded
from ...common.errors import InputError, suggest
from ..notes import Notes
from ..rows import NATIVE, Block, batch_rows

_NEVER_CALCULATED = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_TEXT_RESULT = re.compile(rb'<c [^>]*t="str"[^>]*>.*?</c>')


def sheet_blocks(name: str, file: IO[bytes], wanted: str | None, notes: Notes) -> Iterator[Block]:
    import openpyxl

    if _has_bare_formulas(file):
        remedy = "Open it in a spreadsheet program and save it."
        notes.add(name, "some formulas were never calculated, so they read as blanks", remedy=remedy)
    with _parsing(name):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        rows = enumerate(_rows(_chosen(name, book.worksheets, wanted, notes)), 1)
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


def _chosen(name: str, sheets: list[Any], wanted: str | None, notes: Notes) -> Any:
    if not sheets:
        raise InputError(f"{name} has no sheet of cells.", "Save it again, as xlsx or CSV.")
    if wanted is not None:
        for sheet in sheets:
            if folded(sheet.title) == folded(wanted):
                return sheet
        titles = [sheet.title for sheet in sheets]
        raise InputError(f"{name} has no sheet {wanted!r}.", suggest(wanted, titles, "sheets"))
    shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(shown) == 1:
        return shown[0]
    cells = [sum(sum(map(bool, row)) for row in islice(_rows(sheet), 200)) for sheet in shown]
    # A cover or a summary is far smaller than the table.
    sheet = next(sheet for sheet, count in zip(shown, cells, strict=True) if count >= max(cells) / 2)
    if sum(map(bool, cells)) > 1:
        remedy = "data.sheet names another."
        notes.add(name, "read one of several sheets", example=repr(sheet.title), remedy=remedy)
    return sheet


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
