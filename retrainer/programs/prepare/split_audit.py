"""A few rows by which later data shows whether rows have moved across the split.

A hash cannot tell that a row is an old one with one cell changed. So rows are picked by the value of a
single column, which later data picks again, and each of their cells is kept as a one-byte hash.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..portable.cells.canonical import folded
from ..reader.arrays import Cells, Mask
from ..reader.column_types.normalization import Column
from .profiling import value_hashes

_ANCHORS = 3
_ROWS = 100
_COLUMNS = 30


class SplitAuditor:
    def __init__(self, columns: Mapping[str, Column], names: Sequence[str]) -> None:
        self._types = {name: columns[name].type for name in sorted(names, key=folded)[:_COLUMNS]}
        # For each anchor column and its smallest hashes: the first such row's side, then its cells.
        self._rows: dict[str, dict[int, str]] = {}
        self._counts: dict[str, Counter[int]] = defaultdict(Counter)

    def add(self, batch: Mapping[str, Cells], held: Mask) -> None:
        if not len(held):
            return
        if not self._rows:
            varied = sorted(self._types, key=lambda name: -len(batch[name].values))
            self._rows = {name: {} for name in varied[:_ANCHORS]}
        for anchor, kept in self._rows.items():
            hashes = value_hashes(batch[anchor], self._types[anchor])[batch[anchor].codes] >> np.uint64(24)
            values, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
            self._counts[anchor].update(dict(zip(values[:_ROWS].tolist(), counts.tolist(), strict=False)))
            limit = max(kept) if len(kept) >= _ROWS else 1 << 40
            new = {
                int(v): int(row)
                for v, row in zip(values[:_ROWS], firsts, strict=False)
                if v < limit and v not in kept
            }
            if not new:
                continue
            rows = np.array(list(new.values()))
            picked = {
                n: Cells(batch[n].values.take(batch[n].codes[rows]), np.arange(len(rows), dtype=np.int32))
                for n in self._types
            }
            cells = np.column_stack(
                [held[rows], *(value_hashes(picked[n], kind) % 251 for n, kind in self._types.items())]
            )
            kept |= {value: bytes(row.astype(np.uint8)).hex() for value, row in zip(new, cells, strict=True)}
            self._rows[anchor] = {value: kept[value] for value in sorted(kept)[:_ROWS]}

    def record(self) -> dict[str, Any]:
        # A value that several rows have does not say which row is which.
        rows = {
            folded(anchor): {value: row for value, row in kept.items() if self._counts[anchor][value] == 1}
            for anchor, kept in self._rows.items()
        }
        return {"columns": [folded(name) for name in self._types], "rows": rows}
