"""The times that a panel's rows may have. A tick is a whole number of the frequency's unit."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from ..cells.dates import EPOCH

DAY = 86_400
EVERY_DAY = "1111111"
_ZERO = np.datetime64(0, "D")
_NAMES = {
    "second": ((3600, "hour"), (60, "minute"), (1, "second")),
    "day": ((7, "week"), (1, "day")),
    "month": ((12, "year"), (3, "quarter"), (1, "month")),
    "yyyymm": ((12, "year"), (3, "quarter"), (1, "month")),
    "number": ((1, "step"),),
}


@dataclass(frozen=True)
class Frequency:
    """A time is a number, or for dates the seconds since 1970.

    Attributes:
        unit: second, day or month for dates. number, or yyyymm for months that are written as 202401.
        length: The ticks from one row of a series to the next.
        season: The rows after which a series repeats itself. 1 if it does not.
        cycle: A longer season, such as the week of an hourly series. 0 if it has none.
        weekmask: From Monday on, 1 for each day of the week that has rows.
        day: The day of the month that rows have. 31 is the last of any month.
        clock: The seconds into the day that rows have.
    """

    unit: str
    length: int = 1
    season: int = 1
    cycle: int = 0
    weekmask: str = EVERY_DAY
    day: int = 1
    clock: float = 0

    @property
    def dated(self) -> bool:
        return self.unit in ("second", "day", "month")

    def ticks(self, times: Any) -> Any:
        if self.unit == "yyyymm":
            return (times // 100 * 12 + times % 100 - 1).astype(np.int64)
        if self.unit in ("second", "number"):
            return np.round(times).astype(np.int64)
        if self.unit == "month":
            return self._days(times).astype("M8[M]").astype(np.int64)
        return np.busday_count(_ZERO, self._days(times), self.weekmask)

    def times(self, ticks: Any) -> Any:
        if self.unit == "yyyymm":
            return ticks // 12 * 100.0 + ticks % 12 + 1
        if self.unit in ("second", "number"):
            return ticks.astype(float)
        if self.unit == "month":
            first, following = ((ticks + n).astype("M8[M]").astype("M8[D]") for n in (0, 1))
            days = np.minimum(first + self.day, following) - 1
        else:
            days = np.busday_offset(_ZERO, ticks, "forward", self.weekmask)
        return days.astype(np.int64) * float(DAY) + self.clock

    def is_open(self, times: Any) -> Any:
        """False for a day of the week that has no rows."""
        if self.weekmask == EVERY_DAY:
            return np.ones(len(times), bool)
        return np.is_busday(self._days(times), self.weekmask)

    def spelled(self, time: float) -> str:
        if not self.dated:
            return f"{time:.15g}"
        moment = EPOCH + timedelta(seconds=time)
        return f"{moment:%Y-%m-%d %H:%M:%S}" if self.unit == "second" or self.clock else f"{moment:%Y-%m-%d}"

    def span(self, rows: int) -> str:
        """Such as `8 weeks`."""
        names = _NAMES[self.unit]
        size, name = next(each for each in names if self.length % each[0] == 0)
        count = rows * (1 if self.unit == "number" else self.length // size)
        return f"{count:,} {name}{'' if count == 1 else 's'}"

    def window(self, rows: int) -> str:
        """The same as a length in a spec, such as `56d`."""
        ticks = rows * self.length
        days = ticks * 7 / self.weekmask.count("1")
        return {"second": f"{ticks / 60:g}min", "day": f"{days:g}d", "month": f"{ticks}mo"}.get(
            self.unit, str(ticks)
        )

    def _days(self, times: Any) -> Any:
        """The nearest, since in UTC a local midnight moves by an hour twice a year."""
        return np.round((times - self.clock) / DAY).astype(np.int64).astype("M8[D]")
