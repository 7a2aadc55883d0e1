"""A table's rows as series. One that cannot be forecast is refused."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from ..portable.cells.reading import CellError
from ..portable.forecast.columns import SeriesColumns, prepared
from ..portable.forecast.panel import SERIES, TICK, VALUE, Panel

_IDS = "forecasting.time_series_id_column_names"


@dataclass(frozen=True)
class Series:
    """A table's series. `cells` are its rows as text, and `rows` the same as numbers."""

    columns: SeriesColumns
    cells: pd.DataFrame
    rows: pd.DataFrame
    panel: Panel

    @classmethod
    def of(cls, columns: SeriesColumns, cells: pd.DataFrame) -> Series:
        """Raises InputError unless each row has a time of its own, in step with the rest of its series."""
        try:
            columns = columns.with_categories(prepared(cells[cells[columns.target] != ""]))
            _check_steps(columns, cells, rows := columns.read(prepared(cells)))
            return cls(columns, cells, rows, Panel(rows, columns.frequency))
        except CellError as error:
            raise InputError(str(error), "Correct or remove those rows.") from None

    @property
    def stored(self) -> dict[str, Any]:
        """What `SeriesColumns.of` reads."""
        own = {each.name: getattr(self.columns, each.name) for each in fields(SeriesColumns)}
        del own["schema"], own["categories"]
        return own | {"frequency": vars(self.columns.frequency)}

    def with_horizon(self, horizon: int) -> Series:
        return replace(self, columns=replace(self.columns, horizon=horizon))

    @cached_property
    def first_cells(self) -> pd.DataFrame:
        """The ids of each of the panel's series, as the table spells them."""
        places = self.rows.drop_duplicates(SERIES).reset_index().set_index(SERIES)["index"]
        return self.cells.iloc[places[self.panel.names]][list(self.columns.ids)].reset_index(drop=True)

    def has_row(self, series: Any, steps: Any) -> Any:
        """With a target or without."""
        own = [self.panel.places_of(self.rows), self.rows[TICK] // self.columns.frequency.length]
        asked = [each.ravel().astype(np.int64) for each in np.broadcast_arrays(series, steps)]
        return pd.MultiIndex.from_arrays(asked).isin(pd.MultiIndex.from_arrays(own)).reshape(np.shape(steps))

    def describe(self, series: int) -> str:
        return self.columns.describe(self.first_cells.iloc[series].to_dict())

    def time_of(self, series: int, step: float) -> str:
        return self.columns.frequency.spelled(self.panel.times(np.array([series]), np.array([step]))[0])


def _check_steps(columns: SeriesColumns, cells: pd.DataFrame, rows: pd.DataFrame) -> None:
    frequency = columns.frequency

    def named(row: int) -> str:
        return f"{columns.describe(cells.iloc[row].to_dict())} at {cells[columns.time].iloc[row]}"

    actual = rows[rows[VALUE].notna()]
    # A row that was in the future may stay beside the one that brings its actual value.
    if (twice := actual.duplicated([SERIES, TICK])).any():
        raise InputError(
            f"There are two rows for {named(int(twice.idxmax()))}, and a series has one for each time. "
            f"In all, {twice.sum():,} rows repeat another.",
            f"Add up or remove such rows, or add the column that tells them apart to {_IDS}. "
            "For ids such as 1.1 and 1.10, set the column to text in data.types.",
        )
    ordered = rows[[SERIES, TICK]].drop_duplicates().sort_values([SERIES, TICK])
    gaps = (ordered.groupby(SERIES, sort=False)[TICK].diff() / frequency.length).fillna(1)
    values = actual[VALUE]
    if (
        (gaps > 1).mean() > 0.2
        and values.min() == 1
        and not (values % 1).any()
        and (values <= 2).mean() > 0.3
    ):
        raise InputError(
            f"{columns.target!r} is a small count that is never 0, and many times have no row. The zeros "
            "seem to be left out, so a forecast would be too high.",
            "Add those rows with 0, or with a blank where the value is unknown.",
        )
    # Gaps are no fault, but many alike in a row are another frequency.
    runs = (abs(np.log(gaps).diff()) > 0.12).cumsum()
    is_mixed = (gaps % 1 > 0) | (gaps.groupby(runs).transform("size") * np.log(gaps.clip(upper=12)) > 8)
    if is_mixed.any():
        row = int(is_mixed.idxmax())
        raise InputError(
            f"The data mixes frequencies. Most rows are {frequency.span(1)} apart, "
            f"but not those of {named(row)}.",
            "Bring all series to one frequency, or give each frequency a spec of its own.",
        )
    is_last = ~ordered[SERIES].duplicated(keep="last")
    is_stray = (
        is_last & (gaps > max(10 * columns.horizon, 3 * frequency.season)) & ordered.index.isin(actual.index)
    )
    is_stray &= ordered[TICK] > ordered[TICK][~is_last].max() + columns.horizon * frequency.length
    if is_stray.any():
        row = int(is_stray.idxmax())
        raise InputError(
            f"The row for {named(row)} comes {frequency.span(int(gaps[row]))} after the one before it.",
            "Correct its time, or remove it.",
        )


def missing_known(found: Series, active: Any) -> Mapping[str, str]:
    """A finding, if an `active` series lacks a known column for its next horizon."""
    panel, columns, series = found.panel, found.columns, np.flatnonzero(active)
    steps = panel.ended[series, None] + np.arange(1, columns.horizon + 1)
    lacking = np.isnan(panel.known(series[:, None], steps))
    if not lacking.size:
        return {}
    has_row, ended = found.has_row(series[:, None], steps), panel.ended[series]
    # One that has no newest value and no future row has closed.
    is_open = has_row.any(axis=1) | (ended >= np.median(ended))
    # In a column that is often blank, such as one of discounts, a blank is a value.
    required = found.rows[found.rows[VALUE].notna()].iloc[:, 3:].notna().all().to_numpy()
    lacking = (lacking & required | ~has_row[..., None]) & is_open[:, None, None]
    if not lacking.any():
        return {}
    row, lead, _ = np.argwhere(lacking)[0]
    names = [name for name, each in zip(columns.known, lacking.any(axis=(0, 1)), strict=True) if each]
    return {
        "known_columns": f"{listed(names)} should be known for the next "
        f"{columns.frequency.span(columns.horizon)}, but is missing for {found.describe(series[row])} at "
        f"{found.time_of(series[row], steps[row, lead])}. Add those rows to the data, with a blank "
        f"{columns.target!r}, or take the column out of forecasting.known_at_forecast_time."
    }
