"""Finds the column that says when a row is from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd

from ..common.date_parts import calendar_limit, words_of
from ..common.errors import InputError
from ..dataset.column_roles import Options, Roles
from ..dataset.target import MAX_INFERRED_CLASSES
from ..portable.cells.canonical import folded
from ..reader.arrays import Cells, quantities
from ..reader.table import Table
from .profiling import value_hashes

Doubles = npt.NDArray[np.float64]

_MOST_COLUMNS = 8
_MOST_BLANK = 0.05
_YEAR = 31_557_600
# What databases and spreadsheets write for "never" and "unknown": these days, and any outside the range.
_PLACEHOLDERS = np.array(["1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"], "M8[s]").astype(float)
_EARLIEST, _LATEST = np.array(["1800", "2099"], "M8[s]").astype(float)
_BIRTH = re.compile(r"birth|\bborn\b|\bd ?o ?b\b|\bbday\b|geburt|naissance|nacimiento|nascimento|nascita")
# These dates change in rows that exist, and those come after the row's own time.
_CHANGING = {"last", "latest", "updated", "modified"}
_AFTERWARDS = {"end", "due", "expiry", "expires", "closed", "status"}
_TIME_WORDS = {"date", "datetime", "dt", "timestamp", "ts", "time", "epoch", "at", "day", "month", "period"}
_EVENTS = {
    "sale",
    "sold",
    "order",
    "purchase",
    "transaction",
    "invoice",
    "visit",
    "event",
    "created",
    "match",
}
# Times that are written as numbers: 202401, 20240131, and seconds or milliseconds since 1970.
_TIME_RANGES = ((190_001, 210_012), (19_000_101, 21_001_231), (6e8, 4e9), (6e11, 4e12))


@dataclass(frozen=True)
class Timeline:
    """The rows that have a target: their times by some columns, and a number that stands for the target."""

    times: dict[str, Doubles]
    outcomes: Doubles
    has_classes: bool
    # For a column with a few times far beyond the rest, which are slips: the last time that counts.
    horizons: dict[str, float]

    @property
    def latest(self) -> dict[str, float]:
        return {name: float(np.nanmax(t)) for name, t in self.times.items() if not np.isnan(t).all()}


def times_in(cells: Cells, kind: str, horizon: float | None = None) -> Doubles:
    """For each row. NaN for a blank, a placeholder, or a time after the `horizon`."""
    times = quantities(cells, kind)
    if horizon is not None:
        times[times > horizon] = np.nan
    if kind == "date":
        times[np.isin(times, _PLACEHOLDERS) | (times < _EARLIEST) | (times >= _LATEST)] = np.nan
    return times[cells.codes]


def time_columns(table: Table, roles: Roles) -> list[str]:
    """The spec's, or else those that may be it. A dropped column is no feature, but may still be the time."""
    if roles.time:
        if (column := table.columns[roles.time]).type not in ("date", "number"):
            raise column.unsettled or InputError(
                f"split.time is {roles.time!r}, which holds neither dates nor numbers.",
                "`retrainer inspect` shows its values, and data.types can declare it.",
            )
        return [roles.time]
    found = [
        name
        for name, column in table.columns.items()
        if column.type == "date" or (column.type == "number" and _is_named_like_a_time(name))
        if not _CHANGING & set(words_of(name))
        if name not in (roles.target, roles.weight) and not _BIRTH.search(" ".join(words_of(name)))
    ]
    return sorted(found, key=lambda name: table.columns[name].type != "date")[:_MOST_COLUMNS]


def read_timeline(table: Table, target: str, names: Sequence[str]) -> Timeline:
    kind, pieces = table.columns[target].type, list[list[Doubles]]()
    for batch in table.batches({target, *names}):
        labels = batch.cells[target]
        values = quantities(labels, kind) if kind == "number" else value_hashes(labels, kind).astype(float)
        columns = [values[labels.codes], *(times_in(batch.cells[n], table.columns[n].type) for n in names)]
        labelled = labels.filled()
        pieces.append([each[labelled] for each in columns])
    outcomes, *times = map(np.concatenate, zip(*pieces, strict=True))
    has_classes = kind != "number" or len(pd.unique(outcomes[:100_000])) <= MAX_INFERRED_CLASSES
    horizons = {}
    for name, each in zip(names, times, strict=True):
        first, last = np.nanquantile(each, [0.005, 0.995]) if not np.isnan(each).all() else (0, 0)
        if first < last and (slips := each > 2 * last - first).any():
            each[slips] = np.nan
            horizons[name] = float(np.nanmax(each))
    return Timeline(dict(zip(names, times, strict=True)), outcomes, has_classes, horizons)


def detect_time(table: Table, timeline: Timeline, roles: Roles, options: Options) -> str | None:
    """Of several, the one by which most rows are new since the champion's data, or else the likeliest."""
    latest = {folded(name): time for name, time in options.latest_before.items()}
    grown, ranks = len(timeline.outcomes) - options.rows_before, {}
    for name, times in timeline.times.items():
        known, dated = times[~np.isnan(times)], table.columns[name].type == "date"
        later = int((known > latest.get(folded(name), np.inf)).sum())
        is_champions = folded(name) == folded(options.time_before or "")
        # One export with blanks does not change the split of a champion.
        if len(known) < (0.5 if is_champions else 1 - _MOST_BLANK) * len(times) or len(known) < 2:
            continue
        moves_forward, steps = 0 < grown <= 2 * later, np.sign(np.diff(known))
        # Several series, one after another, step back once each.
        in_order = abs(steps.sum()) >= 0.8 * abs(steps).sum()
        # A year alone may be that of a car or a house.
        in_order |= _is_year(name) and any(calendar_limit(each) in (4, 12, 53) for each in table.columns)
        plausible = _could_be_times(name, known, dated=dated, ordered=in_order or moves_forward)
        if plausible or (is_champions and dated):
            early = not _AFTERWARDS & set(words_of(name))
            ranks[name] = (moves_forward, is_champions, dated, name not in roles.drop, early, in_order)
    return max(ranks, key=ranks.__getitem__, default=None)


def has_settled(timeline: Timeline, name: str, *, has_key: bool) -> bool:
    """False if the newest rows still lack their outcomes, as customers who have just signed up lack churn.

    The newest tenth is compared with the lowest tenth of the older half, so that a season is not mistaken.
    Without a key the rows are seldom of things whose outcome comes later, so the fall must be deeper.
    """
    times = timeline.times[name]
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    tenths = np.array_split(timeline.outcomes[order], 10)
    if not len(tenths[-1]):
        return True
    if timeline.has_classes:
        usual = pd.Series(tenths[-1]).mode()[0]
        tenths = [(each != usual).astype(float) for each in tenths]
    elif timeline.outcomes.min() < 0 or not (has_key or np.median(tenths[-1]) == 0):
        return True
    lowest = min(tenths[:5], key=np.mean)
    gap, error = lowest.mean() - tenths[-1].mean(), lowest.std() / np.sqrt(len(lowest))
    return not gap > max(lowest.mean() * (0.5 if has_key else 0.75), 3 * error)


def _is_year(name: str) -> bool:
    return words_of(name) in (["year"], ["yr"])


def _is_named_like_a_time(name: str) -> bool:
    return _is_year(name) or bool(_TIME_WORDS & set(words_of(name)))


def _could_be_times(name: str, known: Doubles, *, dated: bool, ordered: bool) -> bool:
    values, counts = np.unique(known, return_counts=True)
    if len(values) < 3:
        return False
    low, high = np.quantile(known, [_MOST_BLANK, 1 - _MOST_BLANK])
    if not dated and _is_year(name):
        return bool(ordered and low >= 1900 and high <= 2100)
    if not dated:
        says_so = words_of(name)[-1] in ("date", "datetime", "timestamp") and len(values) > 366
        return says_so or any(first <= low and high <= last for first, last in _TIME_RANGES)
    # A first or last date that far more rows have than any other stands for "unknown".
    if max(counts[0], counts[-1]) > max(2 * _MOST_BLANK * len(known), 10 * counts[1:-1].max()):
        return False
    # Dates of birth lie scattered over decades, where a long history has a row for each day or month.
    gaps, words = np.diff(values), set(words_of(name))
    is_an_event = words & _EVENTS or words <= _TIME_WORDS
    return bool(
        ordered
        or is_an_event
        or high - low < 20 * _YEAR
        or np.quantile(gaps, 0.7) < 1.2 * np.quantile(gaps, 0.05)
    )
