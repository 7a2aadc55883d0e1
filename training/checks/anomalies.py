"""Compares each column of the new rows with the champion's data: its drift, and its odd cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..common.date_parts import is_date_part
from .parts import numbers_of, seconds_of
from .sampling import Columns, Samples

# A column of numbers with no more values than this holds codes.
MOST_CODES = 20
_CATEGORIES = 30
_STUCK_ROWS = 200
# Odd cells are worth reporting if, somewhere among the new rows, they are this much more common than usual.
EXCESS, _STRETCH = 0.2, 50


@dataclass(frozen=True)
class Anomaly:
    """One kind of odd cell in one column. `usual` is the share of such cells in the champion's data."""

    column: str
    kind: str
    usual: float
    rows: Any


def compared_columns(samples: Samples, columns: Columns) -> list[str]:
    """The features, less dates and their parts, in which new rows differ from old ones by their nature."""
    old, calendar = samples.old, []
    for name in set(columns.dates) & set(old.columns):
        moments = pd.to_datetime(pd.Series(seconds_of(old[name])), unit="s").dt
        calendar += [each.to_numpy() for each in (moments.year, moments.month, moments.day, moments.hour)]

    def is_of_the_calendar(name: str) -> bool:
        if columns.types[name] != "number":
            return columns.types[name] == "date" or is_date_part(name)
        numbers = numbers_of(old[name])
        known = numbers[~np.isnan(numbers)]
        if not len(known) or name == columns.time:
            return name == columns.time
        return is_date_part(name, known.min(), known.max()) or any((numbers == p).all() for p in calendar)

    return [name for name in columns.used if not is_of_the_calendar(name)]


def drift(old: pd.Series[str], new: pd.Series[str], kind: str) -> float:
    """The Kolmogorov-Smirnov distance for numbers, and the total variation distance for categories."""
    if kind == "number":
        # Blanks sort last.
        one, other = np.sort(numbers_of(old)), np.sort(numbers_of(new))
        both = np.concatenate([one, other])
        gaps = np.searchsorted(one, both, "right") / len(one) - np.searchsorted(other, both, "right") / len(
            other
        )
        return float(abs(gaps).max())
    common = old.value_counts().index[:_CATEGORIES]
    shares = [cells.value_counts(normalize=True).reindex(common, fill_value=0) for cells in (old, new)]
    moved = shares[0] - shares[1]
    return float((moved.abs().sum() + abs(moved.sum())) / 2)


def anomalies(samples: Samples, name: str, kind: str) -> Iterator[Anomaly]:
    """A kind of cell that the champion's own last rows had too, as in a counter or a trend, is usual."""
    old, recent, new = samples.old[name], samples.recent[name], samples.new[name]
    earlier = old.iloc[: len(old) // 2]
    usual = [_odd_cells(old, old, kind), _odd_cells(recent, earlier, kind)]
    for oddity, rows in _odd_cells(new, old, kind).items():
        share = max(float(each[oddity].mean()) if oddity in each else 0 for each in usual)
        peak = pd.Series(rows).rolling(min(_STRETCH, len(rows))).mean().max()
        if peak >= share + EXCESS:
            yield Anomaly(name, oddity, share, rows)


def odd_numbers(numbers: Any, blank: Any, seen: Any, *, codes: bool) -> dict[str, Any]:
    """For each kind of odd cell, the rows that have one. `seen` holds usual numbers, or their quantiles."""
    if codes:
        return {"blank": blank, "codes": ~blank & ~np.isin(numbers, seen)}
    low, high = np.quantile(seen, [0.01, 0.99])
    margin, smallest = high - low, np.quantile(abs(seen[seen != 0]), 0.01)
    return {
        "blank": blank,
        "codes": ~blank & np.isnan(numbers),
        "high": numbers > high + margin,
        "low": (numbers < low - margin) | ((numbers != 0) & (abs(numbers) < smallest / 2)),
    }


def _odd_cells(cells: pd.Series[str], known: pd.Series[str], kind: str) -> dict[str, Any]:
    blank = (cells == "").to_numpy()
    if kind != "number":
        return {"blank": blank, "codes": ~blank & ~cells.isin(known).to_numpy()}
    numbers, seen = numbers_of(cells), numbers_of(known)
    seen = seen[~np.isnan(seen)]
    if len(np.unique(seen)) <= MOST_CODES:
        return odd_numbers(numbers, blank, seen, codes=True)
    stuck = ~blank & (_run_lengths(numbers) >= max(_STUCK_ROWS, 3 * _run_lengths(seen).max()))
    return {**odd_numbers(numbers, blank, seen, codes=False), "stuck": stuck}


def _run_lengths(numbers: Any) -> Any:
    """For each row, the length of the stretch of one value that it is in."""
    runs = np.cumsum(np.diff(numbers, prepend=np.nan) != 0)
    return np.bincount(runs)[runs]
