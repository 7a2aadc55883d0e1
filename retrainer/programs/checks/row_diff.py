"""Finds the rows that the champion's data did not have, and puts old and new rows in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import CsvTable, numbers_of, seconds_of
from ..portable.cells.canonical import canonical

# Old rows are tested again where this share of the rows around them has another label than before.
_DENSE, _NEIGHBOURS = 0.05, 201
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class RowIndex:
    """One value for each row of a dataset."""

    features: Any
    labels: Any
    # The number of its file.
    part: Any
    # By each column that may say when a row is from.
    times: dict[str, Any]

    @property
    def whole(self) -> Any:
        return self.features * _MIX + self.labels


def index_rows(
    parts: CsvTable, features: Sequence[str], target: str, types: Mapping[str, str], clocks: Sequence[str]
) -> RowIndex:
    found: list[list[Any]] = []
    for number, chunk in parts.chunks(list(dict.fromkeys([*features, target, *clocks]))):
        rows = np.zeros(len(chunk), np.uint64)
        for name in features:
            rows = rows * _MIX + _hashes(chunk[name], types.get(name))
        times = [(seconds_of if types.get(name) == "date" else numbers_of)(chunk[name]) for name in clocks]
        found.append([rows, _hashes(chunk[target], types[target]), np.full(len(chunk), number), *times])
    hashes, labels, part, *times = (np.concatenate(each) for each in zip(*found))
    return RowIndex(hashes, labels, part, dict(zip(clocks, times)))


def copy_numbers(hashes: Any) -> Any:
    """For each row, how many equal ones come before it."""
    order = np.argsort(hashes, kind="stable")
    copy = np.empty(len(hashes), dtype=np.int64)
    copy[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return copy


def new_rows(now: Any, before: Any) -> Any:
    """Which of today's rows, given by their hashes, are beyond the copies that there were before."""
    return np.asarray(copy_numbers(now) >= _copies(now, before))


def row_ids(hashes: Any) -> Any:
    """Differs between the copies of a row, and stays the same when rows are appended."""
    return hashes + copy_numbers(hashes).astype(np.uint64)


def clock_of(old: RowIndex, now: RowIndex, new: Any) -> str | None:
    """The first date column by which the new rows come after nearly all the old ones."""
    for name, times in now.times.items():
        before, after = old.times[name], times[new]
        filled = len(after) and max(np.isnan(before).mean(), np.isnan(after).mean()) < 0.05
        if filled and np.nanmedian(after) >= np.nanquantile(before, 0.9):
            return name
    return None


def in_order(index: RowIndex, chosen: Any, clock: str | None) -> Any:
    """The numbers of the chosen rows, by time and then about as the data file had them."""
    rows = np.flatnonzero(chosen)
    # The split dealt the file's rows out to the parts, and each part kept their order.
    place = pd.Series(rows).groupby(index.part[rows]).rank(pct=True).to_numpy()
    return rows[np.lexsort([place, index.times[clock][rows]] if clock else [place])]


def relabelled(old: RowIndex, now: RowIndex, new: Any) -> Any:
    """Those of the new rows that are old rows with another label."""
    return new & (_copies(now.features, old.features) == 1) & (_copies(now.features, now.features) == 1)


def with_neighbours(changed: Any, order: Any) -> Any:
    """The stretches of the ordered rows in which many have changed.

    Changed rows alone were picked by their label, as when late cancellations arrive, so they test no model.
    """
    density = np.zeros(len(changed))
    density[order] = pd.Series(changed[order]).rolling(_NEIGHBOURS, center=True, min_periods=1).mean()
    return density >= _DENSE


def longest_run(values: Any) -> tuple[int, int]:
    """The start and the length of the longest stretch of one value."""
    edges = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
    longest = int(np.diff(edges).argmax())
    return int(edges[longest]), int(edges[longest + 1] - edges[longest])


def is_sorted(values: Any) -> bool:
    """Whether rows seem sorted by these values, perhaps within each of a few batches."""

    def turns(each: Any) -> int:
        return int(min((each[1:] > each[:-1]).sum(), (each[1:] < each[:-1]).sum()))

    by_chance = turns(np.random.RandomState(0).permutation(values))
    return by_chance >= 4 and turns(values) <= 0.03 * by_chance


def _copies(hashes: Any, among: Any) -> Any:
    known = np.sort(among)
    return np.searchsorted(known, hashes, side="right") - np.searchsorted(known, hashes)


def _hashes(cells: pd.Series[str], kind: str | None) -> Any:
    codes, values = pd.factorize(cells)
    numbers = numbers_of(pd.Series(values)) if kind == "number" else np.full(len(values), np.nan)
    hashes, words = pd.util.hash_array(numbers), np.isnan(numbers)
    hashes[words] = pd.util.hash_array(np.array([canonical(cell) for cell in values[words]], dtype=object))
    return hashes[codes]
