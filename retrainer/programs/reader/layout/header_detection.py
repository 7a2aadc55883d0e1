"""Finds the header among the first rows: below any title, above any units, or not there at all."""

from __future__ import annotations

from dataclasses import dataclass

from ...common.errors import InputError
from ...dataset.read_options import Reading
from ...portable.cells.canonical import folded
from ..limits import check_width
from ..notes import Notes
from ..rows import Block, Row
from .column_names import names_of
from .row_classification import SEARCHED, FirstRows, is_units, kind_of, tidy_row

_ROWS_TO_KNOW = 5
_HEADER_ROW = "data.header_row names the header's line."


@dataclass(frozen=True)
class Header:
    """`names` has an entry for each cell of a row, which is empty or INDEX for a column that is left out."""

    names: list[str]
    # How many of the first rows are not data.
    skipped: int
    # The header's rows as written, to know them when joined exports repeat them.
    written: list[Row]
    typed: frozenset[int]
    # It is the first line and nothing else, and its names are as written. Those were not taken for data.
    plain: bool = False

    def suits(self, head: Block) -> bool:
        """Whether another file that begins with the same line has data right below it, and not units."""
        first = tidy_row(head[1][1]) if len(head) > 1 else []
        alike = all(len(row) == len(self.names) for _, row in head[:SEARCHED] if row)
        kinds = {kind_of(first[i]) for i in self.typed} if alike and first else {"word"}
        return "word" not in kinds and kinds != {""}


def find_header(name: str, head: Block, reading: Reading, notes: Notes, *, scoring: bool) -> Header:
    """`head` is the first block of a file, with at least one cell that is not empty."""
    check_width(name, max(len(row) for _, row in head))
    top = FirstRows([tidy_row(row) for _, row in head[: 2 * SEARCHED]], reading.na_values, scoring=scoring)
    if reading.header_row:
        start = next((i for i, (line, _) in enumerate(head) if line >= reading.header_row), len(head))
        top = FirstRows(
            [tidy_row(row) for _, row in head[start : start + 2 * SEARCHED]],
            reading.na_values,
            scoring=scoring,
        )
        if not top.rows or not any(top.rows[0]):
            raise InputError(
                f"Line {reading.header_row} of {name} holds no header.", "Check data.header_row."
            )
        stack = range(top.end_of_header(0))
        header = top.rows[0]
    else:
        start, stack = 0, top.header_rows()
        header = top.header_of(stack) if stack else []
    if reading.first_row and stack:
        end = next(
            (i for i, (line, _) in enumerate(head[start:]) if line >= reading.first_row), len(head) - start
        )
        stack = range(stack.start, max(stack.start + 1, min(end, len(top.rows))))
        header = header if any(top.rows[i] is header for i in stack) else top.header_of(stack)
    skipped = stack.stop
    if reading.columns:
        header, skipped = _given(name, top, header, stack, reading, notes)
    elif not header:
        header = [f"column_{i + 1}" if i in top.used else "" for i in range(top.width)]
        what = "the first row looks like data, so the columns are called column_1 and so on"
        notes.add(name, what, remedy="Name them in data.columns. If it is a header, set data.header_row.")
    elif top.typed_share(header) >= 0.5 and not reading.header_row:
        what = "took a row with many numbers or dates as the header"
        notes.add(name, what, remedy="If the file has no header, name the columns in data.columns.")
    joined = bool(stack) and not reading.columns and header not in top.rows
    if joined:
        notes.add(name, "joined several header rows into names", example=repr(header[-1]), remedy=_HEADER_ROW)
    place = next((i for i in stack if top.rows[i] is header), stack.start)
    for index, row in enumerate(top.rows[:skipped]):
        if any(row) and index != place and not (joined and index in stack and not is_units(row)):
            what = f"skipped {{rows}} {'above' if index < place else 'below'} the header"
            example = f"line {head[start + index][0]}: {', '.join(filter(None, row))[:50]!r}"
            remedy = _HEADER_ROW if index < place else "data.first_row names the data's first line."
            notes.add(name, what, example=example, count=1, remedy=remedy)
    written = [top.rows[i] for i in range(stack.start, skipped)]
    names = names_of(name, header, top.rows[skipped:], notes, keep_first="column_1" in reading.types)
    plain = head[0][0] == start + skipped == 1 and written == [names] and top.typed_share(names) <= 0
    # With fewer rows, or a column that is still blank, the columns' types are not known.
    plain = plain and len(top.rows) > _ROWS_TO_KNOW and len(top.used) == len(names)
    return Header(names, start + skipped, written, frozenset(top.typed), plain)


def _given(
    name: str, top: FirstRows, header: Row, stack: range, reading: Reading, notes: Notes
) -> tuple[Row, int]:
    """The names in data.columns, and how many rows stand above the data."""
    first = top.rows[stack.start] if stack.start < len(top.rows) else []
    for row, end in ((header, stack.stop), (first, stack.start + 1)):
        if sorted(map(folded, filter(None, row))) == sorted(map(folded, reading.columns)):
            notes.add(name, "has a header of its own, with the names in data.columns")
            return row, end
    if not max(top.used, default=0) < len(reading.columns) <= top.width:
        raise InputError(
            f"{name} has {top.width} columns, but data.columns has {len(reading.columns)} names.",
            "Name every column there, in order. It is only for a file with no header row.",
        )
    if stack and (reading.header_row or top.is_plainly_names(header)):
        notes.add(name, "data.columns replaces its header", example=repr(", ".join(header)[:50]))
        return list(reading.columns), stack.stop
    return list(reading.columns), stack.start
