"""What the formats hand on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# Marks a fraction that its file stores as a number, so that 1.234 is never taken for a thousand and more.
NATIVE = "\x01"
BATCH_CELLS = 250_000
BATCH_CHARACTERS = 1 << 23

Row = list[str]
# Rows with the number of the line on which each starts.
Block = list[tuple[int, Row]]


@dataclass
class Part:
    """One table in a file. Each batch maps the names to Arrow arrays of text without nulls."""

    name: str
    format: str
    names: list[str]
    batches: Iterator[dict[str, Any]]
    # Set once the batches are read: a text file's last line had no line end.
    unterminated: bool = False


def batch_rows(width: int) -> int:
    """Every column of a batch costs a few calls, so a very wide table gets more cells."""
    return max(40, BATCH_CELLS // max(1, width))
