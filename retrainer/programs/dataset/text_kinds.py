"""Tells what a column of text holds: categories, codes, times of day or free text."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import pandas as pd

from ..portable.cells.dates import seconds_in
from ..portable.cells.numerals import is_plain
from ..portable.cells.schema import Schema
from ..portable.cells.spelling import code_of, spelling

_SAMPLE, _LEAST_DISTINCT = 2000, 30
# Chinese, Japanese and Thai are written without spaces, so there two characters count as a word.
_WORD = r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{1,2}|(?<![\w@./:-])[^\W\d_]+(?![\w@/])"
_BRACKETED = r"[\[{][\s\S]*[\]}]"

# Up to one for each hour, times of day serve as well as categories.
_FEW_TIMES = 24


def is_free_text(cells: pd.Series[str]) -> bool:
    """Whether its values seldom repeat, are mostly of three words or more, and are not lists or JSON."""
    filled = cells[cells != ""]
    distinct = filled.drop_duplicates()
    if len(distinct) < _LEAST_DISTINCT or len(distinct) < min(_SAMPLE, 0.3 * len(filled)):
        return False
    some = distinct[:_SAMPLE]
    return bool(some.str.count(_WORD).median() >= 3 and some.str.fullmatch(_BRACKETED).mean() < 0.5)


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
