"""Lets Arrow cut the pages of a text file that it is certain to read as Python's csv module does."""

from __future__ import annotations

import re
from functools import cache

import pyarrow as pa
import pyarrow.csv

from ..arrays import matching
from ..rows import PlainRows

# Below this, converting a page's last rows back would cost more than Arrow saves.
_FEWEST_CHARACTERS = 1 << 16


def plain_rows(page: str, first_line: int, delimiter: str, *, quotes: bool) -> PlainRows | None:
    """None unless each line is one row of the same width, with no stray quote and no space before a cell."""
    if len(page) < _FEWEST_CHARACTERS or delimiter not in (",", ";", "\t", "|") or page[0] == "\ufeff":
        return None
    if not matching(text := pa.array([page]), _pattern(delimiter, quotes=quotes))[0]:
        return None
    names = [str(place) for place in range(_width(page[: page.index("\n")], delimiter, quotes=quotes))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text[0].as_buffer()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * len(page)),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char='"' if quotes else False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return PlainRows(first_line, [column.combine_chunks() for column in table.columns])


def _width(line: str, delimiter: str, *, quotes: bool) -> int:
    return (re.sub(r'"[^"]*"', "", line) if quotes else line).count(delimiter) + 1


@cache
def _pattern(delimiter: str, *, quotes: bool) -> str:
    mark = f"\\x{ord(delimiter):02x}"
    quote, or_quoted = ('"', '|"(?:[^"\\n]|"")*"') if quotes else ("", "")
    cell = f"(?:[^{mark}{quote}\\n ][^{mark}{quote}\\n]*{or_quoted})?"
    return f"(?:{cell}(?:{mark}{cell})+\\n)+"
