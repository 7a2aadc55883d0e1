"""Lengths of time, such as that of a holdout."""

from __future__ import annotations

import re

from ..common.errors import InputError

_SECONDS = {"min": 60, "h": 3600, "d": 86_400, "w": 604_800, "mo": 2_629_800, "y": 31_557_600}
_WINDOW = re.compile(rf"([0-9]+(?:\.[0-9]+)?) ?({'|'.join(_SECONDS)})?")
RULE = "write a length such as 12h, 30d, 4w, 3mo or 1y, or a plain number for a column of numbers."


def parse_window(text: str) -> tuple[float, bool] | None:
    """Its length, and whether that is in seconds. None if it is not a window."""
    match = _WINDOW.fullmatch(text.strip().lower())
    if match is None or not float(match[1]):
        return None
    return float(match[1]) * _SECONDS.get(match[2], 1), match[2] is not None


def length_in(text: str, key: str, column: str, kind: str) -> float:
    """The length that the spec key or flag `key` gives, in the unit of a column of dates or numbers."""
    window = parse_window(text)
    if window is None or window[1] != (kind == "date"):
        raise InputError(
            f"{key} is {text}, but {column!r} holds {kind}s.",
            f"{RULE.capitalize()} data.types can declare numbers to be dates.",
        )
    return window[0]
