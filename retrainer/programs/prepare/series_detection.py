"""Finds whether a table has one row for each series and time, for `init`."""

from __future__ import annotations

from itertools import combinations, product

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
    """The first of `times` by which it is a panel. Without a `horizon`, the result has a usual one.

    With one, a panel that cannot be forecast raises InputError.
    """
    if table.columns[target].type != "number" or not times:
        return None
    others = [name for name, column in table.columns.items() if name != target and column.type != "date"]
    cells = frame_of(table.batches({*others, *times, target}))
    cells = cells[cells[target] != ""]
    for time in times:
        if (ids := _ids(cells, time, [name for name in others if name != time])) is None:
            continue
        try:
            found = series_in(table, target, Forecast(time, horizon or 1, ids))
            season, spans = (
                found.columns.frequency.season,
                pd.Series(found.panel.ended - found.panel.began + 1),
            )
            usual = min(_HORIZONS.get(season, max(season, 3)), max(1, int(spans.median()) // 4))
            SeriesHoldout(found := found.with_horizon(horizon or usual)).cutoff()
        except InputError:
            if horizon:
                raise
        else:
            if horizon or found.rows[VALUE].count() >= 0.7 * spans.sum():
                return found
    return None


def _ids(cells: pd.DataFrame, time: str, names: list[str]) -> tuple[str, ...] | None:
    """The fewest columns that, with the time, tell the rows apart. A few may repeat, as a mistake."""
    moments = cells[time].nunique()
    counts = {name: cells[name].nunique() for name in names}
    # Such as a holiday, which is the same for every series at one time.
    able = [
        n
        for n in names
        if 1 < counts[n] <= len(cells) / _LEAST_ROWS and cells.groupby([time, n]).ngroups > moments
    ]
    able = sorted(able, key=lambda name: -counts[name])[:_MOST_CANDIDATES]
    for most, size in product((0, 0.01), range(4)):
        fitting = [
            each for each in combinations(able, size) if cells.duplicated([*each, time]).mean() <= most
        ]
        if fitting:
            best = min(fitting, key=lambda each: cells.groupby(list(each)).ngroups if each else 0)
            return tuple(name for name in names if name in best)
    return None
