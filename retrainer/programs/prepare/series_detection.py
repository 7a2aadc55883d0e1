"""Finds whether a table has one row for each series and time, for `init`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import pandas as pd

from ..common.errors import InputError
from ..dataset.column_roles import Forecast
from ..portable.forecast.panel import VALUE
from ..reader.table import Table, frame_of
from ..series.holdout import SeriesHoldout
from ..series.survey import Series
from .series_parts import series_in

_MOST_CANDIDATES, _LEAST_ROWS = 8, 8
# For each length of a season: a horizon that people often want.
_HORIZONS = {4: 4, 5: 10, 6: 12, 7: 14, 12: 12, 52: 8}


def detect_series(table: Table, target: str, times: list[str], horizon: int | None) -> Series | None:
    """The first of `times` by which it is a panel. Without a `horizon`, the result has a usual one."""
    if table.columns[target].type != "number" or not times:
        return None
    others = [name for name, column in table.columns.items() if name != target and column.type != "date"]
    cells = frame_of(table.batches({*others, *times, target}))
    cells = cells[cells[target] != ""]
    for time in times:
        for ids in _ids(cells, time, [name for name in others if name != time]):
            with suppress(InputError):
                found = series_in(table, target, Forecast(time, horizon or 1, ids))
                season, spans = found.columns.frequency.season, found.panel.ended - found.panel.began + 1
                if found.rows[VALUE].count() < 0.7 * pd.Series(spans).sum():
                    break
                usual = min(
                    _HORIZONS.get(season, max(season, 3)), max(1, int(pd.Series(spans).median()) // 4)
                )
                found = found.with_horizon(horizon or usual)
                SeriesHoldout(found).cutoff()
                return found
            break
    return None


def _ids(cells: pd.DataFrame, time: str, names: list[str]) -> Iterator[tuple[str, ...]]:
    """The fewest columns that, with the time, tell the rows apart."""
    moments = cells[time].nunique()
    counts = {name: cells[name].nunique() for name in names}
    # Such as a holiday, which is the same for every series at one time.
    able = [
        n
        for n in names
        if 1 < counts[n] <= len(cells) / _LEAST_ROWS and cells.groupby([time, n]).ngroups > moments
    ]
    able = sorted(able, key=lambda name: -counts[name])[:_MOST_CANDIDATES]
    for size in range(4):
        fitting = [each for each in combinations(able, size) if not cells.duplicated([*each, time]).any()]
        if fitting:
            best = min(fitting, key=lambda each: cells.groupby(list(each)).ngroups if each else 0)
            yield tuple(name for name in names if name in best)
            return
