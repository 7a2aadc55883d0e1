"""Finds columns that give the target away in only some rows, which a test of all the data would miss."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of
from .leakage import MIN_ROWS, leaking_columns
from .sampling import Columns, Samples

_STRETCHES, _STRETCH_ROWS = 12, 300
# A column that came this close in the champion's data is merely a strong feature.
_STRONG = 0.9
_MOST_COLUMNS = 200


def new_leaks(samples: Samples, columns: Columns) -> list[str]:
    """Added columns that leak where they are filled in, and old ones that leak in a stretch of new rows."""
    found = [name for name in columns.added if _leaks_where_filled(samples.today, name, columns)]
    names = [*columns.added, *columns.used][:_MOST_COLUMNS]
    suspects = _leaking_somewhere(samples.new, names, columns)
    old = [name for name in suspects if name not in columns.added]
    strong = _leaking_somewhere(samples.old, old, columns, least=_STRONG) if old else []
    return list(dict.fromkeys([*found, *(name for name in suspects if name not in strong)]))


def _leaks_where_filled(rows: pd.DataFrame, name: str, columns: Columns) -> bool:
    filled = rows[rows[name] != ""]
    labels = filled[columns.target]
    if columns.classes and labels.nunique() == 1:
        # As with a reason for leaving, which only those who left have.
        return bool((rows[columns.target] == labels.iloc[0]).mean() ** len(filled) < 1e-9)
    return bool(_leaking(filled, [name], columns))


def _leaking_somewhere(rows: pd.DataFrame, names: list[str], columns: Columns, **least: Any) -> list[str]:
    count = max(1, min(_STRETCHES, len(rows) // (2 * MIN_ROWS)))
    stretches = [rows.iloc[each[:_STRETCH_ROWS]] for each in np.array_split(np.arange(len(rows)), count)]
    return list(dict.fromkeys(n for each in stretches for n in _leaking(each, names, columns, **least)))


def _leaking(rows: pd.DataFrame, names: list[str], columns: Columns, **least: Any) -> list[str]:
    types = {**columns.types, **columns.added}

    def typed(name: str) -> Any:
        if types[name] == "date":
            return (rows[name] != "").to_numpy()
        return numbers_of(rows[name]) if types[name] == "number" else rows[name].to_numpy()

    target = pd.Series(rows[columns.target].to_numpy() if columns.classes else typed(columns.target))
    features = pd.DataFrame({name: typed(name) for name in names})
    return leaking_columns(features, target, classes=columns.classes, **least)
