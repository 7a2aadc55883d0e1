"""Tells free text from categories, names and codes."""

from __future__ import annotations

import pandas as pd

_SAMPLE, _LEAST_DISTINCT = 2000, 30
# Chinese, Japanese and Thai are written without spaces, so there two characters count as a word.
_WORD = r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{1,2}|(?<![\w@./:-])[^\W\d_]+(?![\w@/])"
_BRACKETED = r"[\[{][\s\S]*[\]}]"


def is_free_text(cells: pd.Series[str]) -> bool:
    """Whether its values seldom repeat, are mostly of three words or more, and are not lists or JSON."""
    filled = cells[cells != ""]
    distinct = filled.drop_duplicates()
    if len(distinct) < _LEAST_DISTINCT or len(distinct) < min(_SAMPLE, 0.3 * len(filled)):
        return False
    some = distinct[:_SAMPLE]
    return bool(some.str.count(_WORD).median() >= 3 and some.str.fullmatch(_BRACKETED).mean() < 0.5)
