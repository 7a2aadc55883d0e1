"""Whether a column's odd cells are common enough to call it broken. For new rows and scored rows alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Odd cells are worth reporting if, somewhere among the rows, they are this much more common than usual.
EXCESS = 0.2
# A stretch has at least this many rows, unless it is the whole batch.
SHORTEST_STRETCH = 60
# A feature matters if shuffling it raises the champion's loss by this share.
MATTERS = 0.01
_MIN_ROWS = 10
_SHOWN = 8
_KINDS = {
    "blank": "is blank",
    "codes": "has values that the champion never saw",
    "high": "is far above its usual range",
    "low": "is far below its usual range",
    "outside": "is far outside its usual range",
    "impossible": "has values that no calendar has",
    "stuck": "has one and the same value",
    "zero": "is 0",
}


@dataclass(frozen=True)
class BrokenColumn:
    """`rows` are the numbers of the rows whose cell is odd, and `span` adds those between them."""

    name: str
    kind: str
    usual: float
    importance: float
    rows: Any
    span: Any

    @property
    def matters(self) -> bool:
        return self.importance >= MATTERS


def broken_column(anomaly: dict[str, Any], odd: Any, rows: Any, least: float = 0) -> BrokenColumn | None:
    """`anomaly` has the `column`, its `importance`, the `kind` of odd cell, and its `usual` share.

    Odd cells must also fill the share `least` of a stretch.
    """
    usual = anomaly["usual"]

    def fails(stretch: Any) -> bool:
        margin = max(EXCESS, 4 * math.sqrt(usual * (1 - usual) / max(1, len(stretch))))
        return bool(odd[stretch].sum() >= max(_MIN_ROWS, max(usual + margin, least) * len(stretch)))

    if not (failed := list(filter(fails, stretches(rows)))):
        return None
    span = span_of(rows, failed)
    chosen = span[odd[span]]
    # With no time to measure it, a column is taken to matter.
    importance = MATTERS if anomaly["importance"] is None else anomaly["importance"]
    span = span[(span >= chosen[0]) & (span <= chosen[-1])]
    return BrokenColumn(anomaly["column"], anomaly["kind"], usual, importance, chosen, span)


def by_importance(found: Iterable[BrokenColumn | None]) -> list[BrokenColumn]:
    """A column that is both stuck and too high is named once."""
    worst = {each.name: each for each in sorted(filter(None, found), key=lambda each: len(each.rows))}
    return sorted(worst.values(), key=lambda each: -each.importance)


def describe_columns(columns: Iterable[tuple[str, str, float, float]]) -> str:
    """Each is a name, a kind of odd cell or words for it, the share of those, and their usual share."""
    said = [
        f"{name!r} {_KINDS.get(kind, kind)} in {share:.0%} (usually {usual:.0%})"
        for name, kind, share, usual in columns
    ]
    more = f", and {len(said) - _SHOWN} more columns are odd" if len(said) > _SHOWN else ""
    return ", ".join(said[:_SHOWN]) + more


def stretches(rows: Any, most_parts: int = 8) -> Iterator[Any]:
    """All the rows, then overlapping halves, quarters and eighths. Good rows would dilute a bad stretch."""
    yield rows
    for parts in (2, 4, 8):
        if parts <= most_parts and (length := len(rows) // parts) >= SHORTEST_STRETCH:
            for start in np.linspace(0, len(rows) - length, 2 * parts - 1).astype(int):
                yield rows[start : start + length]


def span_of(rows: Any, found: Sequence[Any]) -> Any:
    """The rows from the first to the last of the shortest stretches in which something was found."""
    shortest = [each for each in found if len(each) == min(map(len, found))]
    return np.asarray(rows[(rows >= shortest[0][0]) & (rows <= shortest[-1][-1])])
