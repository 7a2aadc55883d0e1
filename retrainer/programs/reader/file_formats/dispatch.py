"""Opens each table behind a path with the reader for its format."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from ...dataset.read_options import Reading
from ...portable.cells.canonical import folded
from ..layout.body import Body
from ..layout.header_detection import Header
from ..notes import Notes
from ..parts import Source, parts_of
from ..rows import Part
from ..table_formats import delta_version, partition_values
from .archives import Kind, contents, unpacking
from .decoding import decode_text
from .delimited import Delimited
from .delta import delta_part
from .json_records import is_json, json_part
from .parquet import parquet_part
from .workbooks import sheets_of

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


@dataclass
class _Dialects:
    """What earlier parts have shown, by their first line. Finding it out costs more than a small part."""

    delimiters: dict[str, str] = field(default_factory=dict)
    headers: dict[str, Header] = field(default_factory=dict)


def visit_parts(
    source: Source, reading: Reading, notes: Notes, visit: Callable[[Part], object], *, scoring: bool = False
) -> None:
    """A part can be read only while it is visited. If `visit` returns True, no more are."""
    dialects = _Dialects()
    for file_name, path in parts_of(source).items():
        if delta_version(path) is not None:
            visit(delta_part(path, notes))
            return
        with unpacking(file_name), path.open("rb") as file:
            for name, kind, stream in contents(file_name, file, path.stat().st_size):
                for part in _opened(name, kind, stream, reading, notes, scoring, dialects):
                    if visit(_partitioned(part)) is True:
                        return


def _partitioned(part: Part) -> Part:
    """With the columns that its folders name, unless the file holds them itself."""
    own = set(map(folded, part.names))
    values = {name: cell for name, cell in partition_values(part.name).items() if folded(name) not in own}

    def widened(batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for batch in batches:
            rows = len(next(iter(batch.values())))
            # The file's own last column stays last, since a file that is cut short ends in it.
            yield {name: pa.repeat(cell, rows) for name, cell in values.items()} | batch

    if values and own:
        part.names, part.batches = [*part.names, *values], widened(part.batches)
    return part


def _opened(
    name: str,
    kind: Kind,
    stream: IO[bytes],
    reading: Reading,
    notes: Notes,
    scoring: bool,
    dialects: _Dialects,
) -> Iterator[Part]:
    if kind == "parquet":
        yield parquet_part(name, stream, notes)
    elif kind == "workbook":
        for title, blocks in sheets_of(name, stream, reading.sheet, notes):
            yield Body(title, reading, notes, sheet=True, scoring=scoring).part(blocks, "xlsx")
    else:
        yield _text_part(name, stream, reading, notes, scoring, dialects)


def _text_part(
    name: str, stream: IO[bytes], reading: Reading, notes: Notes, scoring: bool, dialects: _Dialects
) -> Part:
    def text() -> Iterator[str]:
        stream.seek(0)
        yield from decode_text(name, stream, reading.encoding, notes)

    body = Body(name, reading, notes, sheet=False, scoring=scoring)
    pieces = text()
    start = next(pieces)
    if is_json(start):
        return json_part(name, text)
    lines = Delimited(name, chain([start], pieces), reading, notes, dialects.delimiters)
    description = f"text with {_DELIMITERS.get(lines.delimiter, repr(lines.delimiter))}"
    part = body.part(lines.blocks(), description, dialects.headers.get(lines.first_line))
    if body.header and body.header.plain and len(part.names) > 1 and lines.delimiter != " ":
        dialects.delimiters[lines.first_line] = lines.delimiter
        dialects.headers[lines.first_line] = body.header

    def to_the_end(batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        yield from batches
        part.unterminated = lines.unterminated

    part.batches = to_the_end(part.batches)
    return part
