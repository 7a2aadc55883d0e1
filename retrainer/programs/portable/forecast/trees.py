"""Boosted trees that learn across series. They correct a plain forecast, in units of each series' spread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .frequency import DAY
from .panel import Windows, mean_of

_SEASONS = 8


class Trees:
    """`regressor` is fitted on `features_of`, of which it takes those that are `used`."""

    def __init__(self, regressor: Any, used: Any) -> None:
        self.regressor, self.used = regressor, used

    def __call__(self, windows: Windows) -> Any:
        leads = np.tile(np.arange(windows.horizon), (len(windows), 1))
        features, plain = features_of(windows, leads)
        corrections = self.regressor.predict(features[:, self.used]).reshape(leads.shape)
        return plain + corrections * windows.spread[:, None]


def features_of(windows: Windows, leads: Any) -> tuple[Any, Any]:
    """A row for each of each window's `leads`, which count from 0. And the plain forecast of each."""
    past, frequency, spread = windows.past, windows.frequency, windows.spread[:, None]
    season, wide = frequency.season, max(frequency.season, 8)
    levels = [past[:, -n:][:, :1] for n in (1, 2, 3)]
    levels += [mean_of(past[:, -n:])[:, None] for n in (3, 6, wide, 2 * wide, past.shape[1])]
    levels += [*_quantiles(past[:, -2 * wide :], (0, 0.25, 0.5, 0.75, 1))]
    seasonal = [each for n in (season, frequency.cycle) if n > 1 for each in _seasonal(past, n, leads)]

    recent = past[:, -4 * wide :]
    noise = [mean_of(abs(recent[:, n:] - recent[:, :-n]))[:, None] for n in (1, max(2, season // 3), season)]
    zeros = [mean_of(np.where(np.isnan(x), np.nan, x == 0))[:, None] for x in (recent, past[:, -wide:])]
    plain = np.where(zeros[1] > 0.3, levels[10], (levels[0] + levels[3]) / 2) + np.zeros(leads.shape)
    if seasonal:
        repeats = (noise[2] < 1.2 * noise[1]) & (zeros[1] <= 0.3) & ~np.isnan(seasonal[0])
        plain = np.where(repeats, seasonal[0], plain)

    columns = [(each - plain) / spread for each in (*levels, *seasonal, 0)]
    columns += [each / spread for each in noise]
    columns += [(levels[5] - mean_of(past[:, -n - wide : -n])[:, None]) / spread for n in (wide, 2 * wide)]
    columns += [*zeros, leads, np.minimum((~np.isnan(past)).sum(1), 3 * wide)[:, None]]
    columns += _calendar(windows, leads)
    for number in range(windows.known_future.shape[2]):
        before, ahead = windows.known_past[..., number], windows.known_future[..., number]
        own = np.take_along_axis(ahead, leads, 1)
        usual = mean_of(before[:, -wide:])[:, None]
        columns += [own, own - usual, own - before[:, -1:], own - _lagged(before, season, leads)]
        columns += [own / np.where(usual, usual, np.nan)]
    table = np.empty((*leads.shape, len(columns)), np.float32)
    for number, column in enumerate(columns):
        table[..., number] = np.clip(column, -1e30, 1e30)
    return table.reshape(leads.size, -1), plain


def _lagged(past: Any, season: int, leads: Any) -> Any:
    return np.take_along_axis(past, leads % season - season, 1)


def _seasonal(past: Any, season: int, leads: Any) -> Iterator[Any]:
    """Forecasts that repeat earlier seasons. The first has moved with the level since."""
    count = min(_SEASONS, past.shape[1] // season)
    if not count:
        return
    seasons = past[:, -count * season :].reshape(len(past), count, season)
    phase = leads % season
    usual, last = (np.take_along_axis(each, phase, 1) for each in (mean_of(seasons[:, -3:]), seasons[:, -1]))
    earlier = mean_of(seasons[:, -4:-1])
    for lately in (min(season, max(4, season // 4)), season, 1):
        now = mean_of(np.where(np.isnan(earlier), np.nan, seasons[:, -1])[:, -lately:])[:, None]
        yield _moved(usual, mean_of(mean_of(seasons[:, -3:])[:, -lately:])[:, None], now)
        yield _moved(last, mean_of(seasons[:, max(0, count - 2), -lately:])[:, None], now)
    yield from (last, usual, np.take_along_axis(seasons[:, max(0, count - 2)], phase, 1))
    yield np.take_along_axis(next(_quantiles(seasons, [0.5]))[:, 0], phase, 1)
    yield from (np.take_along_axis(mean_of(seasons[:, -3:]), (phase + n) % season, 1) for n in (-1, 1))


def _moved(values: Any, then: Any, now: Any) -> Any:
    """In proportion, where that makes sense."""
    ratio = now / np.where(then > 0, then, np.nan)
    return np.where((ratio > 0.5) & (ratio < 2), values * ratio, values + now - then)


def _quantiles(values: Any, shares: Any) -> Iterator[Any]:
    """Along the second axis, of the values that are there. `nanquantile` takes one row at a time."""
    ordered, last = np.sort(values, axis=1), np.maximum((~np.isnan(values)).sum(1, keepdims=True) - 1, 0)
    for share in shares:
        yield (
            sum(np.take_along_axis(ordered, f(last * share).astype(int), 1) for f in (np.floor, np.ceil)) / 2
        )


def _calendar(windows: Windows, leads: Any) -> list[Any]:
    times, frequency = np.take_along_axis(windows.future_times, leads, 1), windows.frequency
    if not frequency.dated:
        return [frequency.ticks(times) // frequency.length % frequency.season]
    moments = pd.DatetimeIndex(times.ravel().astype("M8[s]"))
    parts: list[Any] = [moments.month] if frequency.unit == "month" else [moments.weekday]
    # Within its first year, the day of the year would only tell the trees which rows they have seen.
    if frequency.unit == "day":
        is_young = np.isnan(windows.past[:, -max(frequency.cycle, frequency.season)]).repeat(leads.shape[1])
        parts += [moments.day, np.where(is_young, np.nan, moments.dayofyear)]
    return [*(np.reshape(each, leads.shape) for each in map(np.asarray, parts)), times % DAY]
