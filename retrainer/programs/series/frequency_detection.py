"""Finds a panel's frequency and its season from the times alone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..portable.forecast.frequency import DAY, EVERY_DAY, Frequency

_WEEK = 7 * DAY
# A weekday with this share of another's rows is no day of the series, and its rows are slips.
_RARE = 0.05
# A forecast reads three cycles, so a longer one would be slow.
_LONGEST_CYCLE = 366


def detect_frequency(name: str, series: Any, times: Any, *, dated: bool) -> Frequency:
    """The commonest step from one row of a series to its next. `name` is that of the column."""
    order = np.lexsort([times, series])
    times, follows = times[order], np.diff(series[order]) == 0
    gaps = np.diff(times)[follows]
    if not len(gaps := gaps[gaps > 0]):
        raise InputError(
            f"No series has rows for two values of {name!r}, so there is no history to forecast from.",
            "Check forecasting.time_column_name and forecasting.time_series_id_column_names.",
        )
    found = _of_dates(times, gaps) if dated else _of_numbers(name, np.unique(times))
    steps = np.diff(found.ticks(times))[follows]
    found = replace(found, length=int(_commonest(steps[steps > 0])) if steps.any() else 1)
    if found.unit == "day" and found.length == 1 and np.ptp(times) >= 4 * _WEEK:
        # The first of January 1970 was a Thursday.
        rows = np.bincount((found.ticks(times) + 3) % 7, minlength=7)
        found = replace(found, weekmask="".join(str(int(each > _RARE * rows.max())) for each in rows))
    return _with_season(found)


def _of_dates(times: Any, gaps: Any) -> Frequency:
    usual, clock = np.quantile(gaps, 0.25), float(times.max() % DAY)
    if usual < 23 * 3600:
        return Frequency("second")
    if usual < 27 * DAY or not (np.round(gaps / DAY) % 7).any():
        return Frequency("day", weekmask=EVERY_DAY, clock=clock)
    days = pd.DatetimeIndex(Frequency("day", clock=clock).ticks(np.unique(times)).astype("M8[D]"))
    return Frequency("month", day=31 if days.is_month_end.all() else int(_commonest(days.day)), clock=clock)


def _of_numbers(name: str, times: Any) -> Frequency:
    if (times % 1).any():
        raise InputError(
            f"The times in {name!r} have fractions.", "Give dates, or whole numbers that count rows."
        )
    ends = times % 100
    if times.min() > 190_000 and times.max() < 210_100 and 1 <= ends.min() <= ends.max() <= 12:
        return Frequency("yyyymm")
    if any(1900 <= times.min() // size <= times.max() // size <= 2100 for size in (100, 10_000)):
        raise InputError(
            f"The times in {name!r} are numbers such as {times.max():.0f}, which jump at the end of a year.",
            "If they are days, set the column to date in data.types. Give a week as its first day.",
        )
    return Frequency("number")


def _with_season(found: Frequency) -> Frequency:
    days = found.weekmask.count("1")
    seasons = {
        "second": (DAY, _WEEK),
        "day": (days, 52 * days),
        "month": (12,),
        "yyyymm": (12,),
        "number": (),
    }
    rows = [each // found.length for each in seasons[found.unit] if each % found.length == 0]
    season, cycle, *_ = *(each for each in rows if each > 1), 0, 0
    return replace(found, season=season or 1, cycle=cycle if cycle <= _LONGEST_CYCLE else 0)


def _commonest(values: Any) -> Any:
    return pd.Series(values).mode().iloc[0]
