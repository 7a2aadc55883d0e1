"""Tells a table's first rows apart: titles, names, units and data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from ...portable.cells.canonical import is_boolean, tidied
from ...portable.cells.dates import parse_date
from ...portable.cells.markers import AMONG_VALUES
from ...portable.cells.numerals import is_plain, parse_number
from ..rows import NATIVE, Row

SEARCHED = 100
_MAX_HEADER_ROWS = 4
_UNIT = re.compile(
    r"[-\u2013\u2014#$€£]+|[(\[].*[)\]]|.{0,8}[%°µ²³/].{0,8}|[kmcn]?[gmlswv][23]?|[km]?(pa|wh|hz)|pp[mb]"
    r"|h|min|sec|(year|month|day|hour|minute|second|unit|lb)s?|mph|m?bar|deg ?[cf]?|usd|eur|gbp|pcs"
    r"|count|text|number|date|string|int(eger)?|float|met(er|re)s?|percent|utc",
    re.IGNORECASE,
)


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


class FirstRows:
    """The first rows, and what their lower half says about the table."""

    def __init__(self, rows: list[Row], markers: Sequence[str], *, scoring: bool) -> None:
        self.rows, self._markers, self._scoring = rows, set(markers), scoring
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
        full = [i for i, row in enumerate(self.rows[:SEARCHED]) if self._is_full(row)] or [first]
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
        rows = [rows[0], *(row for row in rows[1:] if not is_units(row))]
        complete = [row for row in rows if self._is_complete(row)]
        if complete or len(rows) == 1:
            # Metadata and groups stand above the names, and descriptions below.
            named = [row for row in complete if not _is_generic(row)] or complete or rows
            return next(row for row in reversed(named) if _words(row) < max(3, _words(named[0]) + 1))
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
        counting = regular and (len(numbers) > 2 or numbers[0] == 0)
        years = len(numbers) == len(self.typed) > 1 and all(1800 <= each <= 2100 for each in numbers)
        years = (
            years and bool(steps) and (min(steps) > 0 or max(steps) < 0) and all(s % 1 == 0 for s in steps)
        )
        # pandas writes no name above its index.
        indexed = not row[0] and 0 in self.typed and len(row) > 2 and row[1:3] == ["0", "1"]
        return recurring > 0 or not (counting or years or indexed)

    def _continues(self, start: int, index: int) -> bool:
        """Whether a row below the header's first holds units or more names."""
        row, first = self.rows[index], self.rows[start]
        if not any(row) or not self.typed or self.typed_share(row) > 0 or self._recurring(index):
            return False
        typed = [row[i] for i in self.typed if i < len(row) and row[i]]
        if is_units(row) and is_units(typed):
            if any(len(cell) > 1 and cell.lower() not in AMONG_VALUES and is_units([cell]) for cell in typed):
                return True
            # Beside a word, dashes and single letters are a row's blanks and slips.
            words = [cell for i, cell in enumerate(row) if i not in self.typed and cell[:1].isalnum()]
            return not words and not (self._scoring and not self._wordy(row))
        unfinished = _is_generic(first) or not self._is_complete(first)
        return self.is_plainly_names(row) and (unfinished or (self._wordy(row) > 1 and len(set(typed)) > 1))


def _words(row: Row) -> float:
    return sum(len(cell.split()) for cell in row) / max(1, sum(map(bool, row)))


def _unless_empty(left: str, cell: str) -> str:
    return cell or left


def is_units(row: Row) -> bool:
    cells = [cell for cell in row if cell and cell.lower() not in ("n/a", "#n/a")]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > 0.5 * len(cells)


def _is_generic(row: Row) -> bool:
    """X1, X2, X3."""
    stems = Counter(match[1] for cell in row if (match := re.fullmatch(r"([A-Za-z_ ]*)\d+", cell)))
    return max(stems.values(), default=0) > 0.6 * len(row)
