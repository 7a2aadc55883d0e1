"""Many series in one array, and the windows of them that a forecast is made from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..cells.reading import CellError
from .frequency import Frequency

# The columns of rows that have been read. Each known column follows under its number.
SERIES, TICK, VALUE = "series", "tick", "value"
_MOST_GAPS = 5_000_000


@dataclass(frozen=True)
class Windows:
    """Each row is one series, as it was known at one origin. Nothing of the target after that is here.

    Attributes:
        observed: The last values, oldest first. NaN in a gap, and before the series began.
        known_past: For the same times, the known columns along a third axis.
        known_future: The same for the horizon.
        future_times: The times of the horizon.
        scale: MASE's: the mean absolute change in one season, so far. 0 for a series that has not changed.
        frequency: The panel's.
    """

    observed: Any
    known_past: Any
    known_future: Any
    future_times: Any
    scale: Any
    frequency: Frequency

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def horizon(self) -> int:
        return int(self.future_times.shape[1])

    def at(self, rows: Any) -> Windows:
        arrays = ("observed", "known_past", "known_future", "future_times", "scale")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    @cached_property
    def past(self) -> Any:
        """With each gap filled by the value a season before, or else by the last one."""
        season, width = self.frequency.season, self.observed.shape[1]
        filled = self.observed
        for lag in (season, 1):
            if (np.isnan(filled[:, 1:]) & ~np.isnan(filled[:, :-1])).any():
                padded = np.pad(filled, ((0, 0), (-width % lag, 0)), constant_values=np.nan)
                by_phase = padded.reshape(len(filled), -1, lag)
                places = np.where(np.isnan(by_phase), 0, np.arange(by_phase.shape[1])[:, None])
                latest = np.take_along_axis(by_phase, np.maximum.accumulate(places, axis=1), axis=1)
                filled = latest.reshape(len(filled), -1)[:, -width:]
        return filled

    @cached_property
    def seasonal_naive(self) -> Any:
        """The value a season before. For a series that is younger than that, its last."""
        season = self.frequency.season
        before = self.past[:, np.arange(self.horizon) % season - season]
        return np.where(np.isnan(before), self.past[:, -1:], before)

    @cached_property
    def spread(self) -> Any:
        """The size of a usual error of late. Above 0, so that it can divide."""
        recent = self.past[:, -max(3 * self.frequency.season, 2 * self.horizon, 12) :]
        lags = {1, self.frequency.season}
        changes = mean_of(np.column_stack([mean_of(abs(recent[:, n:] - recent[:, :-n])) for n in lags]))
        size = mean_of(abs(self.past))
        changes = np.fmax(changes, 0.2 * mean_of(abs(np.diff(self.past))))
        return np.fmax(np.where(np.isnan(changes), 0.2 * size, changes), 1e-6 * size + 1e-12)

    @cached_property
    def is_sparse(self) -> Any:
        """Whether it has often been zero of late. A night's zeros come each season, so they do not count."""
        season = self.frequency.season
        recent = self.observed[:, -max(2 * season, 16) :]
        zeros = np.where(np.isnan(recent), np.nan, recent == 0)
        by_chance = mean_of(abs(zeros[:, season:] - zeros[:, :-season])) > 0.4 * mean_of(zeros) * (
            1 - mean_of(zeros)
        )
        return (mean_of(zeros) > 0.8) | (mean_of(zeros) > 0.3) & by_chance


def mean_of(values: Any, axis: int = 1) -> Any:
    """Of those that are there. NaN where none is, without the warning of `nanmean`."""
    there = ~np.isnan(values)
    count = there.sum(axis)
    return np.where(there, values, 0).sum(axis) / np.where(count, count, np.nan)


class Panel:
    """A step counts rows: it is a tick over the frequency's length. `series` are places in `names`."""

    def __init__(self, rows: pd.DataFrame, frequency: Frequency) -> None:
        """Where rows share a series and a time, each cell is that of the last one that has it."""
        series, self.names = pd.factorize(rows[SERIES], sort=True)
        ticks, self.frequency = rows[TICK].to_numpy(), frequency
        steps, cells = ticks // frequency.length, rows.drop(columns=[SERIES, TICK]).to_numpy(dtype=float)
        ends = pd.Series(steps).groupby(series).agg(["min", "max"])
        self.first, self._sizes = ends["min"].to_numpy(), (ends["max"] - ends["min"] + 1).to_numpy()
        if self._sizes.sum() > 20 * len(rows) + _MOST_GAPS:
            raise CellError(
                f"The rows lie too far apart in time: over {_MOST_GAPS:,} are missing between them."
            )
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.phase = pd.Series(ticks % frequency.length).groupby(series).first().to_numpy()
        # The extra row is what any place outside a series reads.
        self._cells = np.full((self._sizes.sum() + 1, cells.shape[1]), np.nan)
        places = self._starts[series] + steps - self.first[series]
        for number, column in enumerate(cells.T):
            self._cells[places[~np.isnan(column)], number] = column[~np.isnan(column)]
        actual = pd.Series(steps).where(~np.isnan(cells[:, 0])).groupby(series)
        # The steps of each series' first and last actual value. NaN if it has none.
        self.began, self.ended = actual.min().to_numpy(), actual.max().to_numpy()

    def __len__(self) -> int:
        return len(self.names)

    def places_of(self, rows: pd.DataFrame) -> Any:
        """Of each row's series among `names`."""
        return self.names.get_indexer(pd.Index(rows[SERIES]))

    def times(self, series: Any, steps: Any) -> Any:
        return self.frequency.times(np.asarray(steps * self.frequency.length + self.phase[series], np.int64))

    def values(self, series: Any, steps: Any) -> Any:
        return self._cells[self._places(series, steps), 0]

    def known(self, series: Any, steps: Any) -> Any:
        """The known columns, along one more axis."""
        return self._cells[self._places(series, steps), 1:]

    def windows(self, series: Any, origins: Any, width: int, horizon: int) -> Windows:
        own, last = series[:, None], origins[:, None]
        before, after = last + np.arange(1 - width, 1), last + np.arange(1, horizon + 1)
        past, future = (self._cells[self._places(own, steps)] for steps in (before, after))
        times = self.times(own, after)
        return Windows(
            past[..., 0], past[..., 1:], future[..., 1:], times, self.scale(series, origins), self.frequency
        )

    def scale(self, series: Any, origins: Any) -> Any:
        """By one step, for a series that is younger than a season. NaN for one with a single value."""
        last = self.first[series] + self._sizes[series] - 1
        return self._scales[self._places(series, np.fmin(origins, last))]

    @cached_property
    def _scales(self) -> Any:
        series = np.repeat(np.arange(len(self)), self._sizes)
        steps = np.arange(len(series)) - self._starts[series] + self.first[series]
        found = np.full(len(series), np.nan)
        for lag in sorted({1, self.frequency.season}):
            changes = abs(self._cells[:-1, 0] - self.values(series, steps - lag))
            sums = pd.DataFrame({0: np.nan_to_num(changes), 1: ~np.isnan(changes)}).groupby(series).cumsum()
            found = np.where(sums[1], sums[0] / sums[1].clip(lower=1), found)
        return np.append(found, np.nan)

    def _places(self, series: Any, steps: Any) -> Any:
        within = np.asarray(steps - self.first[series], np.int64)
        return np.where((within >= 0) & (within < self._sizes[series]), self._starts[series] + within, -1)
