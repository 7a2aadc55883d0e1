"""Compares each column of the new rows with the champion's data: its drift, and its odd cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of, seconds_of
from ..common.date_parts import calendar_limit
from .broken_columns import EXCESS, SHORTEST_STRETCH
from .odd_cells import CATEGORIES, distribution_in, odd_cells
from .sampling import Columns, Samples

_STUCK_ROWS = 200
_VANISHED = 0.1


@dataclass(frozen=True)
class Anomaly:
    """One kind of odd cell in one column. `usual` is the share of such cells in the champion's data."""

    column: str
    kind: str
    usual: float
    rows: Any


def calendar_limits(samples: Samples, columns: Columns) -> dict[str, float]:
    """The features in which new rows differ from old ones by their nature, each with its largest value."""
    old, parts, limits = samples.old, [], {}
    for name in set(columns.dates) & set(old.columns):
        moments = pd.to_datetime(pd.Series(seconds_of(old[name])), unit="s").dt
        parts += [
            (getattr(moments, unit).to_numpy(), calendar_limit(unit))
            for unit in ("year", "month", "day", "hour")
        ]
    for name in columns.used:
        numbers = numbers_of(old[name]) if columns.types[name] == "number" else np.zeros(1)
        bounds = (np.nan_to_num(each.reduce(numbers)) for each in (np.fmin, np.fmax))
        limit = calendar_limit(name, *bounds) or next(
            (most for part, most in parts if np.array_equal(numbers, part)), None
        )
        if limit or name == columns.time or columns.types[name] == "date":
            limits[name] = limit or np.inf
    return limits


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
    common = old.value_counts().index[:CATEGORIES]
    shares = [cells.value_counts(normalize=True).reindex(common, fill_value=0) for cells in (old, new)]
    moved = shares[0] - shares[1]
    return float((moved.abs().sum() + abs(moved.sum())) / 2)


def anomalies(samples: Samples, name: str, kind: str, calendar: float | None) -> Iterator[Anomaly]:
    """A kind of cell that the champion's own last rows had too, as in a counter or a trend, is usual."""
    old, recent, new = samples.old[name], samples.recent[name], samples.new[name]

    def oddities(cells: pd.Series[str], known: pd.Series[str]) -> dict[str, Any]:
        described = (
            {} if kind == "date" else distribution_in(known, numeric=kind == "number", most=len(known))
        )
        found = {
            odd: rows for odd, rows, _ in odd_cells(cells, {**described, "blank": 0, "calendar": calendar})
        }
        # Only rows in their order can show this.
        if found.keys() & {"high", "low", "outside"}:
            runs, usual = (_run_lengths(numbers_of(each)) for each in (cells, known))
            found["stuck"] = runs >= max(_STUCK_ROWS, 3 * usual.max())
        return found

    usual = [oddities(old, old), oddities(recent, old.iloc[: len(old) // 2])]
    for oddity, rows in oddities(new, old).items():
        share = max(float(each[oddity].mean()) if oddity in each else 0 for each in usual)
        if pd.Series(rows).rolling(min(SHORTEST_STRETCH, len(rows))).mean().max() >= share + EXCESS:
            yield Anomaly(name, oddity, share, rows)


def vanished_groups(samples: Samples, names: Iterable[str]) -> dict[str, int]:
    """If the data has shrunk, the columns that have lost values with many rows, and how many values."""
    found: dict[str, int] = {}
    for name in names if len(old := samples.unexpired) else ():
        counts = old[name].value_counts()
        gone = counts[~counts.index.isin(samples.today[name])]
        by_chance = float(np.dot(counts, np.exp(-counts * len(samples.today) / len(old))))
        if gone.sum() - by_chance >= _VANISHED * len(old):
            found[name] = len(gone)
    return found


def _run_lengths(numbers: Any) -> Any:
    """For each row, the length of the stretch of one value that it is in."""
    runs = np.cumsum(np.diff(numbers, prepend=np.nan) != 0)
    return np.bincount(runs)[runs]
