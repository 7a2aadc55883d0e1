"""The saved model. It takes rows: those with a target are history, and the others are to be forecast."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..cells.canonical import matched
from ..cells.reading import CellError
from .blend import Blend, Member
from .columns import SeriesColumns
from .panel import SERIES, TICK, VALUE, Panel, Windows

ANSWERS = ["prediction", "lower", "upper"]
# What a forecast is judged by, and whether the model was fitted without the row.
YARDSTICKS = ["seasonal_naive", "scale", "unseen"]
_CELLS_AT_ONCE = 2_000_000


@dataclass(eq=False, repr=False)
class Forecaster:
    """Forecasts any number of series, each from its own newest actual value.

    Attributes:
        columns: How rows are read.
        members: The models that are blended, by name.
        blends: That of the usual series, and that of the series that are mostly zero.
        history: The last rows of each series that it was fitted on, for a caller who sends none.
        width: How many rows of a series a forecast is made from.
        newcomer: The forecast and the bounds of a series that has no value yet.
        required: The places of the known columns that were never blank.
        never_negative: Whether a series that has not been negative is taken to stay so.
        example: Some rows that it can forecast, by which a deployment is checked.
    """

    columns: SeriesColumns
    members: Mapping[str, Member]
    blends: tuple[Blend, Blend]
    history: pd.DataFrame
    width: int
    newcomer: Any
    required: list[int]
    never_negative: bool
    example: pd.DataFrame

    @property
    def feature_names_in_(self) -> list[str]:
        return [*self.columns.key, *self.columns.known]

    def predict(self, X: Any) -> pd.DataFrame:
        """One row for each that is asked for: its ids and its time, `prediction`, `lower` and `upper`.

        If every row has a target, all are asked for, and the targets are not read.
        """
        found = self.forecast(rows := pd.DataFrame(X))
        key = rows.iloc[found.index][list(matched(self.columns.key, rows.columns.tolist()).values())]
        return pd.concat([key, found[ANSWERS].set_axis(key.index)], axis="columns")

    def forecast(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The answers and the yardsticks, indexed by the places of the rows that are asked for."""
        given = self.columns.read(rows)
        if given[VALUE].notna().all():
            given[VALUE] = np.nan
        asked, sent = given[given[VALUE].isna()], given[given[VALUE].notna()]
        carried = self.history[self.history[SERIES].isin(asked[SERIES].unique())]
        sent = sent[sent[SERIES].isin(asked[SERIES].unique())]
        panel = Panel(pd.concat([carried.astype({SERIES: object}), sent, asked]), self.columns.frequency)
        series, ticks = panel.places_of(asked), asked[TICK].to_numpy()
        steps, length = ticks // self.columns.frequency.length, self.columns.frequency.length
        newest = np.fmax(self.history[TICK].max(), given[TICK][given[VALUE].notna()].max()) // length
        origins = self._origins(panel, series, steps, newest)
        self._check(rows.iloc[asked.index], asked, panel, series, origins)

        pairs, which = np.unique(np.column_stack([series, origins]), axis=0, return_inverse=True)
        size = max(1, _CELLS_AT_ONCE // (self.width + 50 * self.columns.horizon))
        parts = (pairs[start : start + size].T for start in range(0, len(pairs), size))
        answers = [
            self._answers(panel.windows(own, at, self.width, self.columns.horizon)) for own, at in parts
        ]
        found = np.concatenate(answers)[which.ravel(), steps - origins - 1]
        # The longer a series has been silent, the less is known of it.
        silence = np.nan_to_num(origins - panel.ended[series]).clip(0) / self.columns.horizon
        lower = found[:, 0] + (found[:, 1] - found[:, 0]) * np.sqrt(1 + silence)
        found[:, 2] += (found[:, 2] - found[:, 0]) * (np.sqrt(1 + silence) - 1)
        found[:, 1] = np.maximum(lower, np.minimum(found[:, 1], 0)) if self.never_negative else lower
        fitted = asked[SERIES].map(carried.groupby(SERIES, observed=True)[TICK].max()).astype(float)
        table = pd.DataFrame(found, asked.index, [*ANSWERS, *YARDSTICKS[:2]])
        return table.assign(unseen=~(asked[TICK] <= fitted))

    def _origins(self, panel: Panel, series: Any, steps: Any, newest: float) -> Any:
        """The last step that each row's forecast may know.

        That is its series' last actual value, or the panel's for a series that has fallen silent. Rows of the
        past get the forecasts that would have been made, one horizon after another.
        """
        ended, horizon = panel.ended[series], self.columns.horizon
        is_past = steps <= ended
        start = pd.Series(np.where(is_past, steps, np.nan)).groupby(series).transform("min").to_numpy() - 1
        ahead = np.where((steps <= ended + horizon) | (steps <= newest) & ~np.isnan(ended), ended, newest)
        ahead = np.minimum(ahead, steps - 1)
        return np.where(is_past, start + (steps - start - 1) // horizon * horizon, ahead).astype(np.int64)

    def _check(
        self, rows: pd.DataFrame, asked: pd.DataFrame, panel: Panel, series: Any, origins: Any
    ) -> None:
        columns, frequency, ticks = self.columns, self.columns.frequency, asked[TICK].to_numpy()
        steps = ticks // frequency.length

        def named(wrong: Any) -> str:
            first = int(np.argmax(wrong))
            return f"{columns.describe(rows.iloc[first].to_dict())} at {_spelled(frequency, ticks[first])}"

        if (between := ticks % frequency.length != panel.phase[series]).any():
            raise CellError(
                f"There is no forecast for {named(between)}: its rows are {frequency.span(1)} apart."
            )
        if (far := steps > origins + columns.horizon).any():
            last = frequency.spelled(panel.times(series[far][:1], origins[far][:1] + columns.horizon)[0])
            raise CellError(
                f"{named(far)} is beyond the horizon of {frequency.span(columns.horizon)}, which ends at "
                f"{last}. Send newer actual values, or train with a longer forecast_horizon."
            )
        for place in self.required:
            if (
                blank := np.isnan(panel.known(series, steps)[:, place]) & ~(steps <= panel.ended[series])
            ).any():
                raise CellError(f"The known column {columns.known[place]!r} has no value for {named(blank)}.")

    def _answers(self, windows: Windows) -> Any:
        found = np.empty((len(windows), windows.horizon, 5))
        found[..., :3], found[..., 3], found[..., 4] = self.newcomer, self.newcomer[0], windows.scale[:, None]
        is_known = ~np.isnan(windows.past[:, -1])
        found[is_known, :, 3] = windows.seasonal_naive[is_known]
        for blend, rows in zip(self.blends, (~windows.is_sparse, windows.is_sparse), strict=True):
            if (rows := rows & is_known).any():
                found[rows, :, :3] = blend(self.members, windows.at(rows))
        if self.never_negative:
            least = np.fmin(np.fmin.reduce(windows.past, axis=1), 0)
            found[..., :3] = np.maximum(found[..., :3], least[:, None, None])
        return found


def _spelled(frequency: Any, tick: int) -> str:
    return str(frequency.spelled(frequency.times(np.array([tick]))[0]))
