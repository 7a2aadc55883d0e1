"""What a bundled trainer makes of a column of text that is more than a set of names."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import pandas as pd

from ..portable.cells.dates import seconds_in
from ..portable.cells.numerals import is_plain
from ..portable.cells.schema import Schema
from ..portable.cells.spelling import code_of, spelling

# Up to one for each hour, times of day serve as well as categories.
_FEW_TIMES = 24


def are_times(values: Collection[str]) -> bool:
    """Whether these distinct cells are times of day or durations."""
    return len(values) > _FEW_TIMES and all(seconds_in(cell) is not None for cell in values if cell)


def refined(frame: pd.DataFrame, columns: Mapping[str, str], schema: Schema) -> dict[str, str]:
    """The kinds as `RawRows` takes them, with times, and with codes that its spelling would merge."""

    def kind(name: str) -> str:
        values = frame[name].unique()
        numerals = [*filter(is_plain, values)]
        if len({*map(code_of, numerals)}) > len({*map(spelling, numerals)}):
            return "code"
        return "time" if name not in schema.categories and are_times(values) else "category"

    return {name: kind(name) if each == "category" else each for name, each in columns.items()}
