"""Finds the header among the first rows: below any title, above any units, or not there at all."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

from ..cells import folded, is_boolean, tidied
from ..errors import InputError
from ..portable.dates import parse_date
from ..portable.markers import AMONG_VALUES
from ..portable.numerals import is_plain, parse_number
from .limits import check_width
from .notes import Notes
from .rows import NATIVE, Block, Row
from .settings import Reading

_SEARCHED = 100
_MAX_HEADER_ROWS = 4
_INDEX_NAME = re.compile(r"(Unnamed: 0(\.\d+)?)?")
_UNIT = re.compile(
    r"[-\u2013\u2014#$€£]+|[(\[].*[)\]]|.{0,8}[%°µ²³/].{0,8}|[kmcn]?[gmlswv][23]?|[km]?(pa|wh|hz)|pp[mb]"
    r"|h|min|sec"
    r"|(year|month|day|hour|minute|second|unit|lb)s?|mph"
    r"|m?bar|deg ?[cf]?|usd|eur|gbp|pcs|count|text|number|date",
    re.IGNORECASE,
)
_HEADER_ROW = "data.header_row names the header's line."


@dataclass(frozen=True)
class Heading:
    """`names` has an entry for each cell of a row, which is empty for a column that is left out."""

    names: list[str]
    # How many of the first rows are not data.
    skipped: int
    # The header's rows as written, to know them when joined exports repeat them.
    written: list[Row]
    typed: frozenset[int]


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> str:
    """number, date, boolean or word. Empty for a blank."""
    if not cell or cell.lower() in AMONG_VALUES:
        return ""
    if is_plain(cell) or parse_number(cell):
        return "number"
    return "boolean" if is_boolean(cell) else "date" if parse_date(cell) else "word"


def tidy_row(row: Row) -> Row:
    return [tidied(cell.lstrip(NATIVE)) for cell in row]


def find_heading(name: str, head: Block, reading: Reading, notes: Notes) -> Heading:
    """`head` is the first block of a file, with at least one cell that is not empty."""
    check_width(name, max(len(row) for _, row in head))
    top = _Top([tidy_row(row) for _, row in head[: 2 * _SEARCHED]], reading.na_values)
    if reading.header_row:
        start = next((i for i, (line, _) in enumerate(head) if line >= reading.header_row), len(head))
        top = _Top([tidy_row(row) for _, row in head[start : start + 2 * _SEARCHED]], reading.na_values)
        if not top.rows or not any(top.rows[0]):
            raise InputError(
                f"Line {reading.header_row} of {name} holds no header.", "Check data.header_row."
            )
        stack = range(top.end_of_header(0))
        header = top.rows[0]
    else:
        start, stack = 0, top.header_rows()
        header = top.header_of(stack) if stack else []
    skipped = stack.stop
    if reading.columns:
        header, skipped = _given(name, top, header, stack, reading, notes)
    elif not header:
        header = [f"column_{i + 1}" if i in top.used else "" for i in range(top.width)]
        what = "the first row looks like data, so the columns are called column_1 and so on"
        notes.add(name, what, remedy="Name them in data.columns. If it is a header, set data.header_row.")
    elif top.typed_share(header) > 0.5 and not reading.header_row:
        what = "took a row of mostly numbers or dates as the header"
        notes.add(name, what, remedy="If the file has no header, name the columns in data.columns.")
    for index in range(0 if reading.header_row is None else 1, skipped):
        if any(row := top.rows[index]) and row is not header and not _within(row, header):
            where = "above" if index < stack.start or top.rows.index(row) < _place(top, header) else "below"
            example = f"line {head[start + index][0]}: {', '.join(filter(None, row))[:50]!r}"
            notes.add(
                name, f"skipped {{rows}} {where} the header", example=example, count=1, remedy=_HEADER_ROW
            )
    if stack and not reading.columns and header not in top.rows:
        notes.add(name, "joined several header rows into names", example=repr(header[-1]), remedy=_HEADER_ROW)
    written = [top.rows[i] for i in range(stack.start, skipped)]
    names = _names(name, header, top.rows[skipped:], notes)
    return Heading(names, start + skipped, written, frozenset(top.typed))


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


class _Top:
    """The first rows, and what their lower half says about the table."""

    def __init__(self, rows: list[Row], markers: Sequence[str]) -> None:
        self.rows, self._markers = rows, set(markers)
        filled = [row for row in rows if any(row)] or [[]]
        widths = Counter(len(row) for row in reversed(filled))
        self.width = max(widths, key=lambda width: (widths[width] * (4 if width > 1 else 1), width))
        alike = [row for row in filled if len(row) == self.width]
        # A footer's note has one cell.
        alike = [row for row in alike if sum(map(bool, row)) > 1] or alike
        body = alike[len(alike) // 2 :][: max(10, 20_000 // max(1, self.width))]
        self.used = {i for row in body for i, cell in enumerate(row) if cell}
        self.typed: dict[int, str] = {}
        for i in self.used:
            kinds = Counter(filter(None, (self._kind(row, i) for row in body)))
            kind, count = kinds.most_common(1)[0] if kinds else ("word", 0)
            if kind != "word" and count > 0.7 * kinds.total():
                self.typed[i] = kind

    def header_rows(self) -> range:
        """Where the header's rows are. An empty range starts at the first row of data."""
        first = next(i for i, row in enumerate(self.rows) if any(row))
        full = [i for i, row in enumerate(self.rows[:_SEARCHED]) if self._is_full(row)] or [first]
        start = full[0]
        # Metadata may be as wide as a narrow table. An empty line then sets it apart.
        for index in full:
            if start < index <= start + 30 and not any(self.rows[index - 1]):
                row = self.rows[index]
                if self.typed and self._wordy(row) == len(self.typed) and row != self.rows[start]:
                    start = index
        # Or each of its lines begins with a comment mark, or ends its label with a colon.
        later = (i for i in full if i >= start and not re.match(r"# |##|//|.*:$", self.rows[i][0]))
        if (index := next(later, start)) > start and not self._is_data(index):
            start = index
        if self._is_data(start):
            above = range(start - 1, first - 1, -1)
            data = start
            for index in above:
                if self.typed_share(self.rows[index]) == 1 and len(self.rows[index]) == self.width:
                    data = index
                elif self._is_label_row(index):
                    return range(index, index + 1)
                elif any(self.rows[index]):
                    break
            return range(data, data)
        grouped = start > first and self._is_label_row(start - 1) and not self._is_complete(self.rows[start])
        return range(start - 1 if grouped else start, self.end_of_header(start))

    def end_of_header(self, start: int) -> int:
        end = start + 1
        while end < min(len(self.rows) - 1, start + _MAX_HEADER_ROWS) and self._continues(start, end):
            end += 1
        return end

    def header_of(self, stack: range) -> Row:
        rows = [self.rows[i] for i in stack]
        rows = [rows[0], *(row for row in rows[1:] if not _is_units(row))]
        complete = [row for row in rows if self._is_complete(row)]
        if complete or len(rows) == 1:
            return next((row for row in complete if not _is_generic(row)), (complete or rows)[0])
        # A group's name stands only above its first column.
        width = max(map(len, rows))
        *groups, last = ([*row, *[""] * (width - len(row))] for row in rows)
        spread = [list(accumulate(row, _unless_empty)) for row in groups]
        return [
            " ".join(dict.fromkeys(filter(None, (*(row[i] for row in (spread if cell else groups)), cell))))
            for i, cell in enumerate(last)
        ]

    def typed_share(self, row: Row) -> float:
        """Of its cells in columns of numbers, dates or booleans, the share that fit. -1 if it has none."""
        fits = [kind == self.typed[i] for i in self.typed if (kind := self._kind(row, i))]
        return sum(fits) / len(fits) if fits else -1

    def is_plainly_names(self, row: Row) -> bool:
        return bool(self.typed) and self._wordy(row) > 0.5 * len(self.typed) and self.typed_share(row) == 0

    def _kind(self, row: Row, i: int) -> str:
        return kind_of(row[i]) if i < len(row) and row[i] not in self._markers else ""

    def _wordy(self, row: Row) -> int:
        return sum(self._kind(row, i) == "word" for i in self.typed)

    def _is_full(self, row: Row) -> bool:
        wanted = self.used - {0} or self.used
        fits = len(row) >= self.width - 1 or not self.used or len(row) > max(self.used)
        return (fits and sum(i < len(row) and bool(row[i]) for i in wanted) > 0.6 * len(wanted)) or (
            len(row) == self.width - 1 > 1 and all(row)
        )

    def _is_complete(self, row: Row) -> bool:
        names = [cell for cell in row if cell]
        return len(set(names)) == len(names) and all(i < len(row) and row[i] for i in self.used - {0})

    def _is_label_row(self, index: int) -> bool:
        row = self.rows[index]
        return sum(map(bool, row)) > 1 and not row[0].startswith("#") and self.typed_share(row) <= 0

    def _recurring(self, index: int) -> float:
        """Of a row's cells in columns of words, the share that later rows also hold there."""
        row = self.rows[index]
        later = [other for other in self.rows[index + 1 :] if other != row and len(other) == len(row)]
        places = [i for i in sorted(self.used) if i not in self.typed and i < len(row) and row[i]][:200]
        return sum(any(other[i] == row[i] for other in later) for i in places) / max(1, len(places))

    def _is_data(self, index: int) -> bool:
        row, recurring = self.rows[index], self._recurring(index)
        share = self.typed_share(row)
        if share < 0 or len(self.rows) == 1:
            return recurring >= 0.5
        if share < 1:
            return share > 0.5 and recurring >= 0.5
        # Years, positions or wavelengths may be names.
        numbers = [float(row[i]) for i in sorted(self.typed) if i < len(row) and is_plain(row[i])]
        steps = {round(b - a, 9) for a, b in pairwise(numbers)}
        regular = len(numbers) == len(self.typed) and len(steps) == 1 and min(steps) > 0
        return recurring > 0 or not (regular and (len(numbers) > 2 or numbers[0] >= 1900 or numbers[0] == 0))

    def _continues(self, start: int, index: int) -> bool:
        """Whether a row below the header's first holds units or more names."""
        row, first = self.rows[index], self.rows[start]
        if not any(row) or not self.typed or self.typed_share(row) > 0 or self._recurring(index):
            return False
        if _is_units(row):
            return True
        unfinished = _is_generic(first) or not self._is_complete(first)
        return self.is_plainly_names(row) and (unfinished or self._wordy(row) > 1)


def _unless_empty(left: str, cell: str) -> str:
    return cell or left


def _is_units(row: Row) -> bool:
    cells = [cell for cell in row if cell and cell.lower() not in ("n/a", "#n/a")]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > 0.5 * len(cells)


def _is_generic(row: Row) -> bool:
    """X1, X2, X3."""
    stems = Counter(match[1] for cell in row if (match := re.fullmatch(r"([A-Za-z_ ]*)\d+", cell)))
    return max(stems.values(), default=0) > 0.6 * len(row)


def _within(row: Row, header: Row) -> bool:
    """Whether a row went into joined names."""
    return sum(map(bool, row)) > 1 and all(cell in title for cell, title in zip(row, header, strict=False))


def _place(top: _Top, header: Row) -> int:
    return top.rows.index(header) if header in top.rows else 0


def _given(
    name: str, top: _Top, header: Row, stack: range, reading: Reading, notes: Notes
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


def _names(file: str, header: Row, body: list[Row], notes: Notes) -> list[str]:
    rows = [row for row in body if sum(map(bool, row)) > 1]
    firsts = [row[0] for row in rows]
    counts = bool(rows) and sum(map(str.isdigit, firsts)) >= max(1, len(rows) - 1)
    if counts and all(len(row) == len(header) + 1 for row in rows) and firsts[0] == "1":
        # R writes row numbers, and no name above them.
        header = ["", *header] if any(row[-1] for row in rows) else header
    used = {i for row in body for i, cell in enumerate(row) if cell}
    kept = [i for i, title in enumerate(header) if title or i in used]
    if len(kept) < len(header):
        notes.add(file, "left out columns with no name and no values")
    if counts and len(header) > 1 and _INDEX_NAME.fullmatch(header[0]):
        notes.add(file, "left out the first column, which looks like an exported index")
        return [NATIVE, *_placed(file, header, [i for i in kept if i], notes)[1:]]
    return _placed(file, header, kept, notes)


def _placed(file: str, header: Row, kept: list[int], notes: Notes) -> list[str]:
    wanted = set(kept)
    # A column that is left out gets a name that no other has, so that the rest keep their numbers.
    names = distinct_names(file, [t if i in wanted else f"{NATIVE}{i}" for i, t in enumerate(header)], notes)
    return [name if i in wanted else "" for i, name in enumerate(names)]
