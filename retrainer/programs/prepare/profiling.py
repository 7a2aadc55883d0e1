"""Measures a table as it streams past, in bounded memory."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..portable.cells.canonical import name_key
from ..reader.arrays import Cells, filled, floats, quantities
from ..reader.column_types.normalization import Column

SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 500_000
# Up to this many distinct rows, duplicates are counted exactly. Beyond it, among a share of the rows' hashes.
_MAX_HASHES = 500_000
_MAX_CHECKPOINTS = _SKETCH = 128

Hashes = npt.NDArray[np.uint64]


def value_hashes(cells: Cells, kind: str) -> Hashes:
    """For each of the values, however a number is spelled."""
    values = (
        quantities(cells, kind).view(np.uint64)
        if kind in ("number", "date")
        else cells.values.to_numpy(False)
    )
    return pd.util.hash_array(values, categorize=False)


@dataclass
class Measures:
    """Of one column. A date counts as seconds since 1970."""

    missing: int = 0
    low: float = math.inf
    high: float = -math.inf
    total: float = 0
    whole: bool = True
    # Steps from one row's value to the next.
    rises: int = 0
    falls: int = 0
    last: float = math.nan
    # Two of its values, the blank among them, if it has two.
    values: set[int] = field(default_factory=set)

    def add(self, numbers: npt.NDArray[np.float64]) -> None:
        if not len(numbers):
            return
        self.low, self.high = min(self.low, numbers.min()), max(self.high, numbers.max())
        self.whole = self.whole and not (numbers % 1).any()
        # Scaled, so that the sum of the largest floats is finite.
        self.total += float((numbers / 2**64).sum())
        steps = np.diff(numbers / 2, prepend=self.last / 2)
        self.rises, self.falls = self.rises + int((steps > 0).sum()), self.falls + int((steps < 0).sum())
        self.last = numbers[-1]

    def mean(self, rows: int) -> float:
        return self.total / (rows - self.missing) * 2**64


class Profiler:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns, self.rows = columns, 0
        self.measures = {name: Measures() for name in columns}
        # A hash of the first n rows, for each n that is a multiple of the stride.
        self.checkpoints: dict[int, int] = {}
        self._stride, self._running = 1, np.zeros(1, np.uint64)
        self._hashes: Hashes = np.zeros(0, np.uint64)
        self._hash_counts, self._hash_bits = np.zeros(0), 0
        self._new_hashes: list[Hashes] = []
        self._random, self._threshold = np.random.default_rng(0), 1.0
        self._size = min(SAMPLE_ROWS, max(100, _SAMPLE_CELLS // len(columns)))
        self._sampled: list[tuple[npt.NDArray[np.float64], Any]] = []

    def add(self, batch: Mapping[str, Cells]) -> None:
        count = len(next(iter(batch.values())).codes)
        if not count:
            return
        rows = np.zeros(count, np.uint64)
        for name, cells in batch.items():
            salt = np.uint64(int(hashlib.sha256(name_key(name).encode()).hexdigest()[:16], 16))
            rows += pd.util.hash_array(self._measured(name, cells) ^ salt)[cells.codes]
        self._count_duplicates(rows)
        self._checkpoint(rows)
        self._sample(batch, count)
        self.rows += count

    @property
    def digest(self) -> int:
        """A hash of all the rows, whatever their order."""
        return int(self._running[0]) >> 16

    def sketch(self) -> list[int]:
        """The smallest hashes of the rows."""
        self._merge_hashes()
        return [int(each) >> 16 for each in self._hashes[:_SKETCH]]

    def duplicates(self) -> tuple[int, bool]:
        """How many rows repeat an earlier one, and whether that is exact."""
        self._merge_hashes()
        repeats = 1 - len(self._hashes) / max(1, int(self._hash_counts.sum()))
        return round(repeats * self.rows) if len(self._hashes) else 0, not self._hash_bits

    def sample(self) -> pd.DataFrame:
        """The same random rows each time, in the table's order. Numbers are floats, and all else is text."""
        table = self._compacted()[1]
        columns = {}
        for name, column in self.columns.items():
            values = table[name].combine_chunks()
            columns[name] = (
                floats(values, filled(values)) if column.type == "number" else values.to_numpy(False)
            )
        return pd.DataFrame(columns)

    def _measured(self, name: str, cells: Cells) -> Hashes:
        """Returns a hash of each of the batch's values."""
        measures, kind = self.measures[name], self.columns[name].type
        present, counts = filled(cells.values), cells.counts()
        measures.missing += int(counts[~present].sum())
        if kind in ("number", "date"):
            measures.add(quantities(cells, kind)[cells.codes[present[cells.codes]]])
        hashes = value_hashes(cells, kind)
        if len(measures.values) < 2:
            measures.values.update(np.unique(hashes[counts > 0])[:2].tolist())
        return hashes

    def _count_duplicates(self, rows: Hashes) -> None:
        self._new_hashes.append(rows[rows % np.uint64(1 << self._hash_bits) == 0])
        if sum(map(len, self._new_hashes)) > _MAX_HASHES // 4:
            self._merge_hashes()

    def _merge_hashes(self) -> None:
        hashes = np.concatenate([self._hashes, *self._new_hashes])
        weights = np.concatenate([self._hash_counts, np.ones(len(hashes) - len(self._hashes))])
        hashes, places = np.unique(hashes, return_inverse=True)
        counts = np.bincount(places, weights)
        while len(hashes) > _MAX_HASHES:
            self._hash_bits += 1
            kept = hashes % np.uint64(1 << self._hash_bits) == 0
            hashes, counts = hashes[kept], counts[kept]
        self._hashes, self._hash_counts, self._new_hashes = hashes, counts.astype(np.float64), []

    def _checkpoint(self, rows: Hashes) -> None:
        end = self.rows + len(rows)
        while end // self._stride > _MAX_CHECKPOINTS:
            self._stride *= 2
        sums = np.cumsum(rows) + self._running
        self._running = sums[-1:]
        first = (self.rows // self._stride + 1) * self._stride
        self.checkpoints = {n: digest for n, digest in self.checkpoints.items() if n % self._stride == 0}
        self.checkpoints |= {
            n: int(sums[n - self.rows - 1]) >> 32 for n in range(first, end + 1, self._stride)
        }

    def _sample(self, batch: Mapping[str, Cells], count: int) -> None:
        lots = self._random.random(count)
        drawn = lots <= self._threshold
        table = {name: cells.where(drawn).spread() for name, cells in batch.items()}
        for name in table:
            if self.columns[name].type == "text":
                table[name] = pc.utf8_slice_codeunits(table[name], 0, 1000)
        self._sampled.append((lots[drawn], pa.table(table)))
        if sum(len(lots) for lots, _ in self._sampled) > 2 * self._size or len(self._sampled) > 20:
            self._sampled = [self._compacted()]

    def _compacted(self) -> tuple[npt.NDArray[np.float64], Any]:
        lots = np.concatenate([lots for lots, _ in self._sampled])
        if len(lots) > self._size:
            self._threshold = float(np.partition(lots, self._size - 1)[self._size - 1])
        kept = lots <= self._threshold
        return lots[kept], pa.concat_tables(table for _, table in self._sampled).filter(kept).combine_chunks()
