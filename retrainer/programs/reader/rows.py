"""What the formats hand on."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

# Marks a fraction that its file stores as a number, so that 1.234 is never taken for a thousand and more.
NATIVE = "\x01"
BATCH_CELLS = 250_000
BATCH_CHARACTERS = 1 << 23

Row = list[str]
# Rows with the number of the line on which each starts.
Block = list[tuple[int, Row]]


T = TypeVar("T")


@dataclass(frozen=True)
class PlainRows:
    """Rows of one width on consecutive lines, as an Arrow array for each column."""

    first_line: int
    columns: list[Any]

    def __len__(self) -> int:
        return len(self.columns[0])

    def part(self, start: int, stop: int) -> PlainRows:
        return PlainRows(self.first_line + start, [each[start:stop] for each in self.columns])

    def block(self) -> Block:
        rows = zip(*(each.to_pylist() for each in self.columns), strict=True)
        return list(enumerate(map(list, rows), self.first_line))


@dataclass
class Part:
    """One table in a file. Each batch maps the names to Arrow arrays of text without nulls."""

    name: str
    format: str
    names: list[str]
    batches: Iterator[dict[str, Any]]
    # Set once the batches are read: a text file's last line had no line end.
    unterminated: bool = False
    # The columns whose numbers are the seconds of durations.
    durations: frozenset[str] = frozenset()


def batch_rows(width: int) -> int:
    """Every column of a batch costs a few calls, so a very wide table gets more cells."""
    return max(40, BATCH_CELLS // max(1, width))


def read_ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """Makes the next item in a thread while this one is used. Arrow and NumPy let both threads work."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
