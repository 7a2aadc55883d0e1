"""Which rows of a panel are held out: the last horizon, or several where the history allows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..portable.forecast.panel import TICK, VALUE
from .survey import Series

_MOST_HORIZONS = 3
# The holdout takes a fifth of the history at most, and no more horizons than give this many forecasts.
_ENOUGH_FORECASTS = 300


class SeriesHoldout:
    """Series share one cutoff. Only where they hardly end together does each have its own."""

    def __init__(self, found: Series) -> None:
        self._found, panel = found, found.panel
        ended = panel.ended[~np.isnan(panel.ended)]
        late = ended[ended > np.quantile(ended, 0.9, method="higher") - found.columns.horizon]
        self._together = len(late) >= 0.2 * len(ended)
        self._end = np.quantile(late, 0.5, method="higher") if self._together else ended.max()
        # The series that have not ended early.
        self.active = panel.ended > (self._end - found.columns.horizon if self._together else -math.inf)

    def times(self) -> Any:
        """Of each row with a target, in the table's order, as if all series ended together."""
        found, panel = self._found, self._found.panel
        actual = found.rows[found.rows[VALUE].notna()]
        series, steps = (
            panel.places_of(actual),
            actual[TICK].to_numpy() // panel.frequency.length,
        )
        return self._time(steps + (0 if self._together else self._end - panel.ended[series]))

    def cutoff(self) -> float:
        panel, horizon, span = (
            self._found.panel,
            self._found.columns.horizon,
            self._found.panel.frequency.span,
        )
        history = int(np.quantile((panel.ended - panel.began + 1)[self.active], 0.75))
        if history < (least := horizon + max(2, horizon // 2)):
            raise InputError(
                f"The horizon of {span(horizon)} is too long for a history of {span(history)}. It takes "
                f"{span(least)} to learn from some rows and judge the forecast on the last horizon.",
                "Lower forecasting.forecast_horizon, which counts rows of a series, or supply more history.",
            )
        count = min(
            history // (5 * horizon), _MOST_HORIZONS, math.ceil(_ENOUGH_FORECASTS / self.active.sum())
        )
        return float(self._time(np.array([self._end - max(1, count) * horizon]))[0])

    def _time(self, steps: Any) -> Any:
        panel = self._found.panel
        phase = panel.phase[np.nanargmax(panel.ended)]
        return panel.frequency.times(np.asarray(steps * panel.frequency.length + phase, np.int64))
