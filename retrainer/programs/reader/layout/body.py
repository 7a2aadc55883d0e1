"""Turns the rows below a header into batches of columns, without the lines that are not data."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ...common.errors import InputError
from ...dataset.read_options import Reading
from ...portable.cells.markers import MARKERS
from ..arrays import among, matching
from ..notes import Notes
from ..rows import Block, Part, PlainRows, Row
from .column_names import INDEX
from .header_detection import Header, find_header
from .row_classification import kind_of, tidy_row
from .totals import footer_start

# The last rows wait for the end of the file, since they may be a footer.
_HELD_BACK = 30
# The rows above those, which a total is compared with.
_CONTEXT = 200
_FOOTER_ROWS = "If these are data, set data.footer_rows to 0."


class Body:
    def __init__(self, name: str, reading: Reading, notes: Notes, *, sheet: bool, scoring: bool) -> None:
        """A sheet's rows end at their last value, so they are never too short."""
        self._name, self._reading, self._notes = name, reading, notes
        self._sheet, self._scoring = sheet, scoring
        # The lines of rows that follow an empty one.
        self._set_apart: set[int] = set()
        self.header: Header | None = None

    def part(
        self, blocks: Iterator[Block | PlainRows], description: str, known: Header | None = None
    ) -> Part:
        """`known` is the plain header of an earlier part that begins with the same line."""
        head: Block = []
        for block in (each.block() if isinstance(each, PlainRows) else each for each in blocks):
            head += block if any(any(row) for _, row in (*head, *block)) else []
            if head and head[-1][0] >= max(self._reading.header_row or 0, self._reading.first_row or 0) + 40:
                break
        first = next((i for i, (_, row) in enumerate(head) if any(tidy_row(row))), None)
        if first is None:
            return Part(self._name, description, [], iter(()))
        head = head[first:]
        if self._sheet:
            width = max(len(row) for _, row in head)
            head = [(line, [*row, *[""] * (width - len(row))] if row else row) for line, row in head]
        if known and known.suits(head):
            heading = known
        else:
            heading = find_header(self._name, head, self._reading, self._notes, scoring=self._scoring)
        self.header = heading
        rows = self._without_footer(chain([head[heading.skipped :]], blocks), heading)
        names = [name for name in heading.names if name not in ("", INDEX)]
        return Part(
            self._name, description, names, (self._columns(block, heading) for block in rows if block)
        )

    def _without_footer(
        self, blocks: Iterator[Block | PlainRows], heading: Header
    ) -> Iterator[Block | PlainRows]:
        held: Block = []
        earlier: Block = []
        wait = max(_HELD_BACK, self._reading.footer_rows or 0)
        for block in self._filled(self._checked(blocks, heading, wait + _CONTEXT), heading):
            if isinstance(block, PlainRows):
                yield self._fitted(held, heading)
                yield block
                held = []
                continue
            held += block
            if len(held) > wait:
                earlier, held = held[:-wait], held[-wait:]
                yield self._fitted(earlier, heading)
        declared = self._reading.footer_rows
        if declared is None:
            end = footer_start(held, earlier[-_CONTEXT:], heading, self._set_apart, scoring=self._scoring)
        else:
            end = max(0, len(held) - declared)
        for line, row in held[end:]:
            example = f"line {line}: {', '.join(filter(None, tidy_row(row)))[:50]!r}"
            what = "skipped {rows} of totals or remarks at the end"
            self._notes.add(
                self._name, what, example=example, count=1, remedy="" if declared else _FOOTER_ROWS
            )
        yield self._fitted(held[:end], heading)

    def _checked(
        self, blocks: Iterator[Block | PlainRows], heading: Header, edge: int
    ) -> Iterator[Block | PlainRows]:
        """Plain rows stay so only where no rule below could touch them.

        Of a stretch of them, the first may follow a gap and the last `edge` may hold a footer.
        """
        last: PlainRows | None = None
        for block in chain(blocks, [Block()]):
            if isinstance(block, PlainRows) and len(block) > edge + 1 and _are_data(block, heading):
                if last is None:
                    yield block.part(0, 1).block()
                yield from filter(None, [last])
                last = block.part(int(last is None), len(block))
                continue
            if last:
                yield last.part(0, len(last) - edge)
                yield last.part(len(last) - edge, len(last)).block()
            last = None
            yield block.block() if isinstance(block, PlainRows) else block

    def _filled(self, blocks: Iterator[Block | PlainRows], heading: Header) -> Iterator[Block | PlainRows]:
        """Without empty rows and repeated headers."""
        width, starts = len(heading.names), _header_starts(heading)
        gap, bare, gap_line = 0, 0, 0
        for block in blocks:
            if isinstance(block, PlainRows):
                yield block
                continue
            kept: Block = []
            for item in block:
                line, row = item
                first = row[0].strip() if row else ""
                if not first and not "".join(row).strip():
                    gap, bare, gap_line = gap + 1, bare + (len(row) > 1), gap_line if gap else line
                    continue
                if gap:
                    # With one column, an empty line between rows is a blank cell.
                    blanks = gap if width == 1 else bare if self._scoring else 0
                    kept += [(gap_line, [""] * width)] * blanks
                    self._note_empty(gap - blanks, gap_line)
                    self._set_apart = {*sorted(self._set_apart)[-_HELD_BACK:], line}
                    gap = bare = 0
                if first in starts and any(tidy_row(row)[1:] == each[1:] for each in heading.written):
                    what = "skipped {rows} where the header is repeated"
                    self._notes.add(self._name, what, example=f"line {line}", count=1)
                else:
                    kept.append(item)
            yield kept
        self._note_empty(bare, gap_line)

    def _note_empty(self, count: int, line: int) -> None:
        if count:
            self._notes.add(self._name, "skipped {rows} with no values", example=f"line {line}", count=count)

    def _fitted(self, block: Block, heading: Header) -> Block:
        width = len(heading.names)
        least = max(i for i, name in enumerate(heading.names) if name) + 1
        unnamed = [i for i, name in enumerate(heading.names) if not name]
        fitted: Block = []
        for item in block:
            line, row = item
            if row[0][:1] == "#" and _is_comment(row, width, heading):
                self._notes.add(self._name, "skipped {rows} of comments", example=f"line {line}", count=1)
                continue
            if len(row) != width:
                if len(row) < least and not self._sheet:
                    raise self._ragged(line, row, width)
                if "".join(row[width:]).strip():
                    raise self._ragged(line, row, width)
                item = (line, row := [*row, *[""] * width][:width])
            if unnamed and (stray := [i for i in unnamed if row[i].strip()]):
                raise InputError(
                    f"Line {line} of {self._name} has a value in column {stray[0] + 1}, which has no name.",
                    "Name that column in the header, or remove the value.",
                )
            fitted.append(item)
        return fitted

    def _ragged(self, line: int, row: Row, width: int) -> InputError:
        header = "data.columns" if self._reading.columns else "the header"
        return InputError(
            f"Line {line} of {self._name} has {len(row)} cells, but {header} has {width}.",
            "Check that the export finished, and quote values that hold the delimiter. "
            "data.delimiter, data.header_row and data.footer_rows say how the file is laid out.",
        )

    def _columns(self, block: Block | PlainRows, heading: Header) -> dict[str, Any]:
        if isinstance(block, PlainRows):
            return {
                name: each for name, each in zip(heading.names, block.columns, strict=True) if name != INDEX
            }
        cells = pa.array([row for _, row in block], pa.list_(pa.string())).values
        firsts = np.arange(0, len(cells), len(heading.names))
        return {
            name: cells.take(firsts + i) for i, name in enumerate(heading.names) if name not in ("", INDEX)
        }


def _header_starts(heading: Header) -> set[str]:
    starts = {row[0] for row in heading.written}
    return starts | {f"\ufeff{cell}" for cell in starts} | {f'\ufeff"{cell}"' for cell in starts}


def _are_data(rows: PlainRows, heading: Header) -> bool:
    """Whether none can be an empty row, a comment or a repeated header."""
    if len(rows.columns) != len(heading.names) or "" in heading.names:
        return False
    firsts = rows.columns[0]
    doubtful = firsts.filter(
        ~matching(firsts, '[!"$-~](?:.*[!-~])?') | among(firsts, _header_starts(heading))
    )
    odd = {"", *_header_starts(heading)}
    return not any(cell[:1] == "#" or cell.strip() in odd for cell in doubtful.to_pylist())


def _is_comment(row: Row, width: int, heading: Header) -> bool:
    """#N/A and # 5 may also begin a row of data, which has its numbers in their places."""
    spoken = row[0].startswith("# ") and any(
        kind_of(row[i].strip()) == "word" for i in heading.typed if i < len(row)
    )
    return spoken or (
        len(row) < width and row[0].strip() not in MARKERS and (len(row) == 1 or row[0].startswith("# "))
    )
