"""Opens each table behind a path with the reader for its format."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

from ...dataset.read_options import Reading
from ..layout.body import Body
from ..notes import Notes
from ..parts import Source, parts_of
from ..rows import Part
from .archives import Kind, contents, unpacking
from .decoding import decode_text
from .delimited import Delimited
from .json_records import is_json, json_part
from .parquet import parquet_part
from .workbooks import sheet_blocks

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def visit_parts(
    source: Source, reading: Reading, notes: Notes, visit: Callable[[Part], object], *, scoring: bool = False
) -> None:
    """A part can be read only while it is visited. If `visit` returns True, no more are."""
    for file_name, path in parts_of(source).items():
        with unpacking(file_name), path.open("rb") as file:
            for name, kind, stream in contents(file_name, file, path.stat().st_size):
                if visit(_opened(name, kind, stream, reading, notes, scoring)) is True:
                    return


def _opened(name: str, kind: Kind, stream: IO[bytes], reading: Reading, notes: Notes, scoring: bool) -> Part:
    def text() -> Iterator[str]:
        stream.seek(0)
        yield from decode_text(name, stream, reading.encoding, notes)

    if kind == "parquet":
        return parquet_part(name, stream, notes)
    body = Body(name, reading, notes, sheet=kind == "workbook", scoring=scoring)
    if kind == "workbook":
        return body.part(sheet_blocks(name, stream, reading.sheet, notes), "xlsx")
    pieces = text()
    start = next(pieces)
    if is_json(start):
        return json_part(name, text)
    lines = Delimited(name, chain([start], pieces), reading, notes)
    part = body.part(lines.blocks(), f"text with {_DELIMITERS.get(lines.delimiter, repr(lines.delimiter))}")

    def to_the_end(batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        yield from batches
        part.unterminated = lines.unterminated

    part.batches = to_the_end(part.batches)
    return part
