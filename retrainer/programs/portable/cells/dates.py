"""Dates and durations as people write them. A general parser would also take `3` or `1.2.3` for a date."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import NamedTuple

import pandas as pd

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4] if number == 9 else name)
}
_TIME = (
    r"(?:(?:t|,? +|:| at )(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?(?:\s?(?P<half>[ap])\.?m\.?)?"
    r"(?: ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<hours>[+-][0-9]{2})(?::?(?P<minutes>[0-9]{2}))?))?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<year>[0-9]{4})([-/.])(?P<month>[0-9]{1,2})\2(?P<day>[0-9]{1,2})",
        r"(?P<first>[0-9]{1,2})([-/.])(?P<next>[0-9]{1,2})\2(?P<year>[0-9]{4})",
        # With a short year, dots and dashes need both zeros: 1.2.10 is a version.
        r"(?P<first>[0-9]{1,2})(/)(?P<next>[0-9]{1,2})/(?P<year>[0-9]{2})",
        r"(?P<first>[0-9]{2})([-.])(?P<next>[0-9]{2})\2(?P<year>[0-9]{2})",
        rf"{_WEEKDAY}{_DAY}(?:\. |[-/ ])?{_NAME}(?:, |[-/ ])?(?P<year>[0-9]{{4}}|[0-9]{{2}})",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ])(?P<year>[0-9]{{4}}|[0-9]{{2}})",
        rf"(?P<year>[0-9]{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<year>(?:19|20)[0-9]{2})-(?P<month>[0-9]{2})",
        rf"{_NAME}[- ](?P<year>(?:19|20)[0-9]{{2}})",
    )
]
_ISO_DURATION = re.compile(r"-?P-?[0-9T].*")
_DURATION = re.compile(
    r"(?:(?P<days>[+-]?[0-9]{1,9}) days?,? ?)?(?:(?P<sign>[+-])?(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?(?: ?(?P<half>[AaPp])[Mm])?)?"
)
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
EPOCH = datetime(1970, 1, 1)
# How much of the time of day a column of dates spells out, from least to most.
CLOCKS = ("", "seconds", "microseconds")


class Moment(NamedTuple):
    """A cell's time under each order of day and month. One that named a zone is in UTC."""

    day_first: datetime | None
    month_first: datetime | None
    zoned: bool = False
    # It has a time of day, if only midnight.
    timed: bool = False

    @property
    def ambiguous(self) -> bool:
        return None not in (self.day_first, self.month_first) and self.day_first != self.month_first

    def differs_from(self, trained_with_zone: bool) -> bool:
        """Whether it cannot be placed among the training data's times. A date can, bare or at 00:00Z."""
        moment = self.day_first or self.month_first
        is_date = moment is not None and moment.time() == time() if self.zoned else not self.timed
        return self.zoned != trained_with_zone and not is_date

    def under(self, order: str | None) -> datetime | None:
        if not self.ambiguous:
            return self.day_first or self.month_first
        return {"day_first": self.day_first, "month_first": self.month_first}.get(order or "")


def parse_date(cell: str) -> Moment | None:
    if not 6 <= len(cell) <= 64:
        return None
    text = cell.lower()
    for form in _FORMS:
        if match := form.fullmatch(text):
            parts = match.groupdict()
            if first := parts.get("first"):
                moments = _built(parts, parts["next"], first), _built(parts, first, parts["next"])
            else:
                moments = (_built(parts, parts["month"], parts.get("day") or "1"),) * 2
            return (
                Moment(*moments, zoned=bool(parts["zone"]), timed=bool(parts["hour"]))
                if any(moments)
                else None
            )
    return None


def date_of_number(number: float) -> datetime | None:
    """A spreadsheet's day number, digits such as 20240131, or seconds or milliseconds since 1970."""
    try:
        if 1 <= number < 100_000:
            return _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(number * 86_400))
        if 10**7 <= number < 10**8 and number % 1 == 0:
            return datetime(int(number) // 10_000, int(number) // 100 % 100, int(number) % 100)
        if 10**8 <= number < 10**13:
            return EPOCH + timedelta(seconds=number / 1000 if number >= 10**11 else number)
    except (ValueError, OverflowError):
        pass
    return None


def spelled_date(moment: datetime, clock: str) -> str:
    return moment.isoformat(" ", clock) if clock else moment.date().isoformat()


def seconds_in(value: object) -> float | None:
    """Of a duration or a time of day, or of its text in ISO 8601 or from pandas, Python or PostgreSQL."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, (str, time)) or not (text := str(value).strip()):
        return None
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (
            float(each or 0) for each in found.group("days", "hours", "minutes", "seconds")
        )
        if found["half"]:
            hours = hours % 12 + 12 * (found["half"] in "Pp")
        return 86_400 * days + (-1 if found["sign"] == "-" else 1) * (3600 * hours + 60 * minutes + seconds)
    with suppress(ValueError, OverflowError):
        return pd.Timedelta(text).total_seconds() if _ISO_DURATION.fullmatch(text) else None
    return None


def _built(parts: dict[str, str], month: str, day: str) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    clock = int(parts["minute"] or 0), int(parts["second"] or 0), int(f"{parts['fraction'] or ''}000000"[:6])
    try:
        moment = datetime(year, _MONTHS.get(month) or int(month), int(day), hour, *clock)
        if hours := parts["hours"]:
            moment -= timedelta(hours=int(hours), minutes=int(hours[0] + (parts["minutes"] or "0")))
    except (ValueError, OverflowError):
        return None
    return moment
