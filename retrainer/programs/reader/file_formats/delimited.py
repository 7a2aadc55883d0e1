"""Cuts delimited text into rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain

from ...common.errors import InputError
from ...dataset.read_options import Reading
from ...portable.cells.numerals import is_plain
from ..limits import MAX_CELL_CHARACTERS, MAX_ROW_CHARACTERS, check_width, long_cell, long_row
from ..notes import Notes
from ..rows import BATCH_CHARACTERS, Block, PlainRows, Row, batch_rows
from .plain_csv import plain_rows

_QUOTED = re.compile(r'"[^"]*"')
_COMMA_NUMBER = re.compile(r"-?[0-9]+(,[0-9]+)?\s*")
_IN_NUMBER = re.compile(r"(?<=[0-9]),(?=[0-9])")
_SAMPLE_LINES = 200
_NO_QUOTES = "If a quote is just a character in this file, set data.quotes to false."


class Delimited:
    """Python's csv module cuts all but the plainest pages. It is strict, so an unclosed quote is an error."""

    def __init__(
        self, name: str, pieces: Iterator[str], reading: Reading, notes: Notes, known: Mapping[str, str]
    ) -> None:
        """`known` gives the delimiter for the first line of each earlier part that had a plain header."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        self._name, self._notes, self._quotes, declared = name, notes, reading.quotes, reading.delimiter
        self._characters, self._spaced = 0, False
        self.unterminated = False
        self._pages = self._paged(pieces)
        self._page = io.StringIO(next(self._pages, "")).readlines()
        self.first_line = "".join(self._page[:1])
        self._lines_before_page = self._lines_unseen = 0
        self._line, self._plain = 1, list[PlainRows]()
        if stated := re.match(r'"?sep=(\\t|.)', self._page[0] if self._page else "", re.IGNORECASE):
            self._page[0], declared = "\n", declared or stated[1].replace("\\t", "\t")
            notes.add(name, "took the delimiter from its sep= line")
        self.delimiter = declared or known.get(self.first_line) or _detected(self._page[:_SAMPLE_LINES])
        if self.delimiter == " " and not declared:
            notes.add(
                name, "took runs of spaces to separate the cells", remedy="data.delimiter can say otherwise."
            )

    def blocks(self) -> Iterator[Block | PlainRows]:
        reader = csv.reader(
            chain.from_iterable(self._watched()),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
            quoting=csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE,
        )
        block: Block = []
        size, full_at = 200, BATCH_CHARACTERS
        while True:
            try:
                for row in reader:
                    if self._plain:
                        yield from filter(None, (block, plain := self._plain.pop()))
                        block, self._line = [], self._line + len(plain)
                        self._lines_unseen += len(plain) - 1
                        continue
                    block.append((self._line, row))
                    if (last := reader.line_num + self._lines_unseen) > self._line:
                        self._doubt_quotes(self._line, row)
                    self._line = last + 1
                    if len(block) >= size or self._characters > full_at:
                        size, full_at = batch_rows(len(row) or 100), self._characters + BATCH_CHARACTERS
                        yield block
                        block = []
                yield block
                return
            except csv.Error as error:
                last = reader.line_num + self._lines_unseen
                block.append((self._line, self._mended(self._line, last, error)))
                self._line = last + 1

    def _paged(self, pieces: Iterator[str]) -> Iterator[str]:
        """Whole lines, a piece's worth at a time."""
        rest = ""
        for piece in pieces:
            self._characters += len(piece)
            whole, end, rest = (rest + piece).rpartition("\n")
            if len(rest) > MAX_ROW_CHARACTERS:
                raise long_row(self._name)
            if end:
                yield whole + end
        if rest:
            self.unterminated = True
            yield rest

    def _watched(self) -> Iterator[list[str]]:
        spaced = f"{self.delimiter} "
        for text in chain(["".join(self._page)], self._pages):
            # Not within a quoted cell, nor on the header's page.
            if self._line == self._lines_before_page + 1 > 1 and (
                plain := plain_rows(text, self._line, self.delimiter, quotes=self._quotes)
            ):
                check_width(self._name, len(plain.columns))
                self._plain.append(plain)
                # The csv module gets an empty line in its place, and so hands control back.
                yield ["\n"]
                self._lines_before_page += len(plain)
                continue
            page = io.StringIO(text).readlines()
            if self.delimiter == " ":
                page = [line.replace("\t", " ").strip() + "\n" for line in page]
            self._page = page
            if not self._spaced and self.delimiter != " " and spaced in text:
                self._spaced = spaced in _QUOTED.sub("x", text)
                if self._spaced:
                    self._notes.add(
                        self._name, "ignored spaces at the start of cells, so a lone space is blank"
                    )
            if page and len(longest := max(page, key=len)) > 25_000:
                check_width(self._name, _QUOTED.sub("", longest).count(self.delimiter) + 1)
            yield page
            self._lines_before_page += len(page)

    def _doubt_quotes(self, line: int, row: Row) -> None:
        lines = self.delimiter.join(row).split("\n")
        if len(row) > 1 and all(each.count(self.delimiter) == len(row) - 1 for each in lines):
            what = "a quoted cell holds lines that look like rows, and these were read as its text"
            self._notes.add(self._name, what, example=f"line {line}", remedy=_NO_QUOTES)

    def _mended(self, first: int, last: int, error: csv.Error) -> Row:
        """Reads one line with odd quotes by itself. Over several lines, nobody can tell what was meant."""
        if "field limit" in str(error):
            raise long_cell(f"Line {first} of {self._name}") from error
        if first == last and last > self._lines_before_page:
            text = self._page[last - self._lines_before_page - 1]
            escape = "\\" if '\\"' in text else None
            reader = csv.reader(
                [text, ""], delimiter=self.delimiter, skipinitialspace=True, escapechar=escape
            )
            row = next(reader)
            if reader.line_num == 1:
                self._notes.add(self._name, "read {rows} with stray quotes", example=f"line {first}", count=1)
                return row
        raise InputError(
            f"{self._name} cannot be read from line {first}: {error}.",
            f"Look for an unclosed quote there, and check that the export finished. {_NO_QUOTES}",
        ) from error


def _detected(lines: list[str]) -> str:
    first, *others = [line for line in lines if line.strip()] or [""]
    if others and "," not in first and all(map(_COMMA_NUMBER.fullmatch, others)):
        # One column of numbers with decimal commas.
        return ";"
    # A comma is also a decimal mark, so it loses a tie.
    best = max("\t;|,", key=lambda mark: _fit(lines, mark))
    rival = max("\t;|", key=lambda mark: _fit(lines, mark))
    marks = sum(line.count(",") for line in others)
    if (
        _fit(lines, rival) >= 0.8 * _fit(lines, best) > 0
        and len(_IN_NUMBER.findall("".join(others))) > 0.9 * marks
    ):
        best = rival
    if (best == "\t" or not _fit(lines, best)) and _is_aligned(
        [first, *others], by_tabs=bool(_fit(lines, best))
    ):
        return " "
    return best if _fit(lines, best) else ","


def _is_aligned(lines: list[str], *, by_tabs: bool) -> bool:
    """Whether runs of white space cut the lines to one width, and leave more numbers than tabs alone do."""
    rows = [_QUOTED.sub("x", line).split() for line in lines]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    numbers = sum(map(is_plain, rows[-1]))
    tabbed = lines[-1].strip().split("\t")
    hidden = not by_tabs or any(len(cell.split()) > 2 and all(map(is_plain, cell.split())) for cell in tabbed)
    return hidden and width > 1 and count >= max(2, 0.9 * len(rows)) and numbers >= max(2, width / 4)


def _fit(lines: list[str], delimiter: str) -> int:
    """How many lines the delimiter cuts to one width, if that is more than one cell."""
    widths: Counter[int] = Counter()
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            # Under the wrong delimiter, quotes are left inside the cells.
            stray = any(cell.count('"') % 2 or cell.endswith('"') for cell in row[:50])
            widths[len(row)] += 1 if stray else 2
    except csv.Error:
        pass
    del widths[0]
    count = max((count for width, count in widths.items() if width > 1), default=0)
    return count if count > widths[1] / 4 else 0
