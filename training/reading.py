"""Reads a delimited file into a table of trimmed text, where a blank is the empty string.

Cells stay text so that nothing is retyped on its way to a job.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from .cells import BLANK_MARKERS, canonical_label, folded, is_number, tidied
from .dialect import Dialect, detect_dialect
from .errors import InputError, listed, suggest

_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    notes: tuple[str, ...]


def read_table(path: Path, *, columns: Sequence[str] = (), limit: int | None = None) -> Table:
    """Read `path`, or its first `limit` rows. `columns` names the columns of a file with no header."""
    name = path.name
    dialect = detect_dialect(path, name)
    notes = [f"{name} is not UTF-8, so it was read as Windows-1252."] if dialect.encoding == "cp1252" else []
    rows = _rows(path, dialect, name)
    header = list(columns) or _header(rows, name)
    cells = _cells_by_column(islice(rows, limit), header, name, given=bool(columns))
    frame = _named_columns(header, cells, name, notes)
    if frame.empty:
        raise InputError(f"{name} has no rows.", "Check that the export finished.")
    if limit is None:
        _refuse_totals_row(frame, name)
    frame, marked = _blank_out(frame, {column: _markers_in(frame[column]) for column in frame})
    if marked:
        notes.append(f"Markers such as NA were read as blanks in {listed(marked)}.")
    return Table(frame, tuple(notes))


def first_row(path: Path) -> list[str]:
    return _header(_rows(path, detect_dialect(path, path.name), path.name), path.name)


def with_blanks(frame: pd.DataFrame, markers: Iterable[str]) -> pd.DataFrame:
    """Blank the cells that hold a declared marker. A number matches however it is spelled."""
    wanted = {canonical_label(marker.strip()) for marker in markers}
    if not wanted:
        return frame
    found = {name: {c for c in frame[name].unique() if canonical_label(c) in wanted} for name in frame}
    return _blank_out(frame, found)[0]


def find_column(wanted: str, names: Iterable[str], key: str) -> str:
    """The column that the spec key or flag `key` refers to, despite case and spaces."""
    known = list(names)
    if wanted in known:
        return wanted
    matches = [name for name in known if folded(name) == folded(wanted)]
    if len(matches) == 1:
        return matches[0]
    raise InputError(
        f"{key} names {wanted!r}, but the data has no such column.", suggest(wanted, known, "columns")
    )


def write_table(frame: pd.DataFrame, path: Path) -> None:
    # Python's writer quotes a line break only if it is in the terminator, so a lone CR needs CRLF.
    has_cr = any("\r" in cell for name in frame for cell in (str(name), *frame[name].unique()))
    frame.to_csv(path, index=False, encoding="utf-8", lineterminator="\r\n" if has_cr else "\n")


def _rows(path: Path, dialect: Dialect, name: str) -> Rows:
    with path.open(encoding=dialect.encoding, newline="") as file:
        lines = islice(file, dialect.skip_lines, None)
        reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
        line = dialect.skip_lines + 1
        try:
            for row in reader:
                yield line, row
                line = dialect.skip_lines + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name} cannot be read from line {line}: {error}.",
                "Look for an unclosed quote there, and check that the export finished.",
            ) from error


def _header(rows: Rows, name: str) -> list[str]:
    for _, row in rows:
        if any(header := [tidied(cell) for cell in row]):
            return header
    raise InputError(f"{name} is empty.", "Check that the export finished.")


def _cells_by_column(rows: Rows, header: list[str], name: str, *, given: bool) -> list[list[str]]:
    cells: list[list[str]] = [[] for _ in header]
    empty_lines = 0
    for line, row in rows:
        if not row:
            empty_lines += 1
            continue
        if len(header) == 1:
            # With one column, an empty line between rows is a blank cell.
            cells[0] += [""] * empty_lines
        empty_lines = 0
        if len(row) != len(header):
            if not any(cell.strip() for cell in row):
                continue
            if len(row) < len(header) or any(cell.strip() for cell in row[len(header) :]):
                raise InputError(
                    f"Line {line} of {name} has {len(row)} cells, but "
                    f"{'data.columns' if given else 'the header'} has {len(header)}.",
                    "Remove any title or footer lines, and check that the export finished.",
                )
        if row[0].strip() == header[0] and [cell.strip() for cell in row] == header:
            raise InputError(
                f"Line {line} of {name} repeats the column names.",
                "Remove data.columns." if given and not cells[0] else "Remove that line.",
            )
        for column, cell in zip(cells, row, strict=False):
            column.append(tidied(cell))
    return cells


def _named_columns(header: list[str], cells: list[list[str]], name: str, notes: list[str]) -> pd.DataFrame:
    if repeated := [title for title, count in Counter(header).items() if title and count > 1]:
        raise InputError(
            f"{name} has more than one column called {listed(repeated)}.",
            "Rename them, or set data.columns if the file has no header row.",
        )
    for position, (title, column) in enumerate(zip(header, cells, strict=True)):
        if title or not any(column):
            continue
        if position > 0 or not all(cell.isdigit() for cell in column if cell):
            raise InputError(
                f"Column {position + 1} of {name} has values but no name.",
                "The first line must name every column: remove any lines above the header.",
            )
        notes.append("The unnamed first column looks like an exported index, so it was left out.")
    named = {title: column for title, column in zip(header, cells, strict=True) if title}
    return pd.DataFrame(named, dtype=object)


def _refuse_totals_row(frame: pd.DataFrame, name: str) -> None:
    for _, column in frame.items():
        if last := column.iloc[-1]:
            if _TOTALS.fullmatch(last) and (column == last).sum() == 1:
                raise InputError(f"The last row of {name} is a totals row ({last!r}).", "Remove that row.")
            return


def _markers_in(column: "pd.Series[str]") -> set[str]:
    values = set(column.unique())
    markers = values & BLANK_MARKERS
    # Among words, None is a category. Among numbers, it is Python's blank.
    if "None" in values and all(map(is_number, values - markers - {"", "None"})):
        markers.add("None")
    return markers


def _blank_out(frame: pd.DataFrame, markers: dict[Any, set[str]]) -> tuple[pd.DataFrame, list[str]]:
    marked = [name for name, found in markers.items() if found]
    frame = frame.copy(deep=False)
    for name in marked:
        frame[name] = frame[name].mask(frame[name].isin(markers[name]), "")
    return frame, marked
