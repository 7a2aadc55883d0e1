"""The error for data or inputs that cannot be used."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

# Begins the line in which a job of ours says why it failed.
ERROR_PREFIX = "Error: "


class InputError(Exception):
    """Names what is wrong and what to do about it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class NoRowsError(InputError):
    """A table has a header at most."""


def suggest(word: str, known: Iterable[str], noun: str) -> str:
    """A remedy that names the nearest known word, or lists them."""
    names = list(known)
    if nearest := get_close_matches(word, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"The {noun} are: {listed(names, 30)}."


def listed(names: Iterable[str], most: int = 8) -> str:
    quoted = [repr(name[:60]) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
