"""Recognises columns such as `month` and `hour`, which move with the calendar and so are never drift."""

from __future__ import annotations

import re

# The largest value of each unit.
_UNITS = {
    **dict.fromkeys(("year", "yr"), 2200),
    **dict.fromkeys(("season", "quarter", "qtr"), 4),
    **dict.fromkeys(("month", "mnth", "mon"), 12),
    **dict.fromkeys(("week", "wk", "weekofyear"), 53),
    **dict.fromkeys(("day", "dayofyear", "doy", "yday", "dayofmonth"), 366),
    **dict.fromkeys(("weekday", "dayofweek", "dow", "wday"), 7),
    **dict.fromkeys(("hour", "hr"), 24),
}
# As in `visits_per_day` and `spend_last_month`, which are quantities.
_OF_A_QUANTITY = {"per", "last", "this", "next", "prev", "previous", "past", "since"}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def calendar_limit(name: str, low: float = 0, high: float = 0) -> int | None:
    """The largest value of the calendar's unit that the name ends in, if the column's numbers fit that."""
    words = [word for word in words_of(name) if word not in ("number", "num", "no", "name")]
    if not words or words[-1] not in _UNITS or _OF_A_QUANTITY.intersection(words):
        return None
    limit = _UNITS.get(words[-3] if words[-2:-1] == ["of"] and len(words) > 2 else words[-1], -1)
    return limit if low >= 0 and high <= limit and low % 1 == high % 1 == 0 else None


def is_date_part(name: str, low: float = 0, high: float = 0) -> bool:
    return calendar_limit(name, low, high) is not None
