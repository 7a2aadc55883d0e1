"""What each column of a table holds, and whether a model can learn from it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Literal

import pandas as pd

from .cells import folded, is_boolean, is_number
from .errors import InputError, listed

ColumnType = Literal["number", "boolean", "text"]

_FORMATTED_NUMBER = re.compile(r"[(+\-\u2212]?[$€£]?\s?-?[0-9][0-9.,'\u2019\s]*\s?[%$€£)\-]?")
_DOTTED_CODE = re.compile(r"[0-9]+(\.[0-9]+){2,}|[0-9]+")
_INFINITE = frozenset({"inf", "-inf", "+inf", "infinity", "-infinity"})


def column_type(column: pd.Series[str]) -> ColumnType:
    values = [cell for cell in column.unique() if cell]
    if values and all(map(is_boolean, values)):
        return "boolean"
    return "number" if all(is_number(cell) or cell.lower() in _INFINITE for cell in values) else "text"


def is_identifier(column: pd.Series[str]) -> bool:
    """Text that hardly ever repeats tells rows apart and teaches nothing."""
    filled = column[column != ""]
    return len(filled) >= 10 and filled.nunique() > 0.9 * len(filled) and column_type(column) == "text"


def stray_text(column: pd.Series[str]) -> list[str]:
    """The few values that keep a column of numbers from being one."""
    counts = column[column != ""].value_counts()
    stray = counts[[not is_number(str(cell)) and not str(cell).isdigit() for cell in counts.index]]
    return [str(cell) for cell in stray.index] if stray.sum() <= 0.2 * counts.sum() else []


def formatted_numbers(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, str]:
    """The columns of numbers with commas or units, each with an example. They read as text."""
    found = {}
    for name in names:
        values = [cell for cell in frame[name].unique() if cell]
        if len(values) > 10 and all(map(_FORMATTED_NUMBER.fullmatch, values)):
            formatted = (c for c in values if not is_number(c) and not _DOTTED_CODE.fullmatch(c))
            if example := next(formatted, None):
                found[name] = example
    return found


def refuse_formatted(found: Mapping[str, str]) -> None:
    for name, example in found.items():
        raise InputError(
            f"Column {name!r} holds formatted numbers, such as {example!r}.",
            "Export it with a decimal point and no thousands marks or units, or add it to data.drop.",
        )


def doubts(frame: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Notes on text that is read as written, but may not be meant so."""
    notes = []
    for name in names:
        if column_type(frame[name]) != "text":
            continue
        if stray := stray_text(frame[name]):
            notes.append(
                f"Column {name!r} is mostly numbers, but is read as text because of {listed(stray, 3)}. "
                "If these mean a blank, add them to data.na_values."
            )
        spellings: dict[str, list[str]] = {}
        for cell in frame[name].unique():
            spellings.setdefault(folded(cell).rstrip("."), []).append(cell)
        if alike := next((cells for key, cells in spellings.items() if key and len(cells) > 1), None):
            notes.append(
                f"Column {name!r} has values that look alike but count as different: {listed(alike, 3)}."
            )
    return notes
