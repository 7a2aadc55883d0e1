"""Finds what an export does wrong to series: a changed unit, a missing week, or zeros for sales.

Each rule holds a series against all that it has done before, so a peak that comes each year is no fault.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..portable.forecast.frequency import DAY
from ..portable.forecast.panel import Panel, mean_of
from .survey import Series

# A value is in another unit if it is this many times beyond all that came before: in all series, or in one.
_FAR, _FAR_IN_ONE = 3, 5
# Or if it stays this many times above, or below, both the level before and the same time last year.
_SHIFT, SHIFT = 1.8, "shift"
# A shop may be shut for this long.
_HOLIDAY = 3 * DAY
# Among thousands of products, a few are always out of stock.
_LEAST_SHARE = 0.002
_LEAST_HISTORY, _WIDEST = 8, 1100


@dataclass(frozen=True)
class Fault:
    """`key` stays the same as more rows follow. Faults of one `kind` are told of together."""

    kind: str
    key: str
    text: str
    # The place of a series that shows it, among today's.
    series: int = 0


def faults_in(today: Series, before: Panel) -> list[Fault]:
    """Among the rows that are newer than the same series' last in `before`."""
    panel = today.panel
    then = before.names.get_indexer(panel.names)
    series = np.flatnonzero((then >= 0) & ~np.isnan(panel.ended) & ~np.isnan(before.ended[then]))
    if not len(series):
        return []
    since = before.ended[then[series]]
    past = since[:, None] + np.arange(1 - min(_WIDEST, int((since - panel.began[series]).max()) + 1), 1)
    now, old = panel.values(series[:, None], past), before.values(then[series, None], past)
    found = [*_restated(today, now, old)]
    if (count := int((panel.ended[series] - since).max())) > 0:
        steps = since[:, None] + np.arange(1, count + 1)
        rows = _NewRows(today, series, steps, now if found else old, panel.values(series[:, None], steps))
        found += [*rows.gaps(), *(units := list(rows.units()))]
        own = [*rows.zeros(), *(() if units else rows.units_of_one())]
        found += own if len(own) >= _LEAST_SHARE * len(series) else []
    return found


def _restated(today: Series, now: Any, then: Any) -> Iterator[Fault]:
    """All the old values, or by far those of some times. The last may have been a part of its week."""
    both = (now > 0) & (then > 0)
    logs = pd.DataFrame(np.log(np.where(both, now, np.nan) / np.where(both, then, np.nan))).dropna(
        axis=1, how="all"
    )
    by_time = logs.median()
    far = by_time[(abs(by_time) > np.log(_FAR_IN_ONE)) & (by_time.index != now.shape[1] - 1)]
    if len(changed := by_time if abs(by_time.median() if len(by_time) else 0) > np.log(1.5) else far):
        ratio = np.exp(changed.median())
        text = f"Old values of {today.columns.target!r} are now {ratio:.3g} times what they were"
        yield Fault("unit", f"restated {ratio:.2g}", f"{text}, as if their unit had changed.")


@dataclass(frozen=True)
class _NewRows:
    """`old` and `new` have a row for each of `series`, and `steps` are those of `new`."""

    today: Series
    series: Any
    steps: Any
    old: Any
    new: Any

    @property
    def _year(self) -> int:
        frequency = self.today.panel.frequency
        return frequency.cycle or frequency.season

    @property
    def _holiday(self) -> int:
        """The most rows that a closure may last. 0 for weeks and months."""
        frequency = self.today.panel.frequency
        seconds = {"second": 1, "day": DAY}.get(frequency.unit)
        return _HOLIDAY // (seconds * frequency.length) if seconds else 0

    def _when(self, row: int, start: int, end: int) -> str:
        first, last = (self.today.time_of(self.series[row], self.steps[row, n]) for n in (start, end - 1))
        return f"at {first}" if first == last else f"from {first} to {last}"

    def _fault(self, kind: str, row: int, start: int, text: str, *, own: bool = False) -> Fault:
        name = self.today.panel.names[self.series[row]] if own else ""
        return Fault(
            kind,
            f"{kind} {self.today.time_of(self.series[row], self.steps[row, start])} {name}",
            text,
            int(self.series[row]),
        )

    def gaps(self) -> Iterator[Fault]:
        """Times that many series lack, though they or the others have rows that are as new."""
        ended, first = self.today.panel.ended[self.series, None], self.steps[:, :1]
        due = self.steps <= np.where(first == first.max(), ended.max(), ended)
        lacking = np.isnan(self.new) & due
        began = np.maximum.accumulate(~np.isnan(self.old), axis=1)
        usual = (np.isnan(self.old) & began).sum(0) > 0.5 * began.sum(0)
        share = min(0.5, 0.25 + 2 * (np.isnan(self.old) & began).sum() / max(1, began.sum()))
        # One series of a few may have closed.
        least = np.maximum(share * due.sum(0), min(1, len(self.series) - 1))
        for start, end in _runs(lacking.sum(0) > least):
            recurs = len(usual) >= self._year and usual[np.arange(start, end) % self._year - self._year].all()
            if end - start > self._holiday and not recurs:
                row, count = int(lacking[:, start].argmax()), lacking[:, start].sum()
                text = (
                    f"{count:,} of {due[:, start].sum():,} series have no value {self._when(row, start, end)}"
                )
                yield self._fault("gap", row, start, f"{text}, so rows seem to be missing.")

    def zeros(self) -> Iterator[Fault]:
        """In a series that has stayed well above zero. One that swings widely may touch it for a while."""
        recent = self.old[:, -max(3 * _LEAST_HISTORY, self.today.panel.frequency.season) :]
        level, low = mean_of(recent), np.fmin.reduce(np.where(recent == 0, np.nan, recent), axis=1)
        # A small count is zero now and then by chance.
        is_sure = (low > 0) & ((level > 10) | (np.nan_to_num(recent) % 1 > 0).any(1))
        is_sure &= ((recent > 0).sum(1) >= _LEAST_HISTORY) & (self.old[:, -1] != 0)
        for row in np.flatnonzero(is_sure & (self.new == 0).any(1)).tolist():
            longest = max((end - start for start, end in _runs(self.old[row] == 0)), default=0)
            least = max(self._holiday, 2 * longest, 0 if low[row] > level[row] / 3 else 2)
            for start, end in [each for each in _runs(self.new[row] == 0) if each[1] - each[0] > least][:1]:
                what = f"{self.today.describe(self.series[row])} reports 0 {self._when(row, start, end)}"
                yield self._fault(
                    "zeros", row, start, f"{what}, where {_rough(level[row])} is usual.", own=True
                )

    def units(self) -> Iterator[Fault]:
        """By the typical series, or by their sum where most are zero."""
        both, width = np.hstack([self.old, self.new]), self.old.shape[1]
        recent = both[:, :width][:, -max(_LEAST_HISTORY, self.today.panel.frequency.season) :]
        there = ~np.isnan(both) & ((level := mean_of(recent)) > 0)[:, None]
        # Each series counts by the root of its size, so that neither a giant nor a trickle decides.
        weights = np.where(there, np.sqrt(abs(level))[:, None], 0)
        relative = np.where(there, both / np.where(level > 0, level, 1)[:, None], 0)
        totals = (weights * relative).sum(0) / np.where(
            weights.sum(0) > 0.2 * weights.sum(0).max(), weights.sum(0), np.nan
        )
        old, new = totals[:width], totals[width:]
        if (old > 0).sum() < _LEAST_HISTORY:
            return
        far = (new > max(_FAR * np.nanmax(old), _FAR_IN_ONE)) | ((new < 0) & (np.nanmin(old) > 0))
        far |= self._dips(new, min(old[old > 0].min() / _FAR, 1 / _FAR_IN_ONE))
        odd = far.copy()
        if self._year > 1 and width > self._year and self.today.panel.frequency.unit != "second":
            positive = np.where(totals > 0, totals, np.nan)
            changes = positive[self._year :] / positive[: -self._year]
            earlier, later = changes[: -len(new)][-self._year :], changes[-len(new) :]
            for sign in (1, -1):
                bar = max(_SHIFT, 1.3 * np.fmax.reduce(earlier**sign, initial=0))
                for start, end in _runs(
                    (later**sign > bar) & (np.where(new > 0, new, np.nan) ** sign > _SHIFT / 1.3)
                ):
                    odd[start:end] |= end == len(new) and end - start > max(1, 2 * self._holiday)
        for start, end in _runs(odd)[:1]:
            row = int((~np.isnan(self.new[:, start])).argmax())
            text = f"{self.today.columns.target!r} is {np.median(new[start:end]):.3g} times its usual level"
            text += f" {self._when(row, start, end)}, as if its unit had changed."
            yield self._fault("unit" if far.any() else SHIFT, row, start, text)

    def units_of_one(self) -> Iterator[Fault]:
        low, high = np.fmin.reduce(self.old, axis=1), np.fmax.reduce(self.old, axis=1)
        is_steady = (low > 0) & (high < 10 * low) & ((~np.isnan(self.old)).sum(1) >= 2 * _LEAST_HISTORY)
        is_far = (self.new > _FAR_IN_ONE * high[:, None]) | (self.new < low[:, None] / _FAR_IN_ONE)
        for row in np.flatnonzero(is_steady & is_far.any(1)).tolist():
            new, floor = self.new[row], low[row] / max(_FAR_IN_ONE, _FAR * high[row] / low[row])
            odd = _runs((new > _FAR_IN_ONE * high[row]) | self._dips(new, floor))
            # One odd value is an event, unless it is the newest.
            for start in [start for start, end in odd if end == len(new) or end - start > 1][:1]:
                what = f"{self.today.describe(self.series[row])} is {_rough(new[start])}"
                usual = f"where it has been {_rough(low[row])} to {_rough(high[row])}"
                text = f"{what} {self._when(row, start, start + 1)}, {usual}, as if its unit had changed."
                yield self._fault("unit", row, start, text, own=True)

    def _dips(self, new: Any, bar: float) -> Any:
        """Those that outlast a holiday."""
        found = np.zeros(len(new), bool)
        for start, end in _runs((new > 0) & (new < bar)):
            found[start:end] = end - start > self._holiday
        return found


def _rough(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _runs(flags: Any) -> list[tuple[int, int]]:
    """Where each stretch of true begins, and the place after its end."""
    edges = np.flatnonzero(np.diff(np.r_[0, flags.astype(int), 0]))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))
