"""Finds the held-out rows that an earlier model has not trained on, where the split alone cannot tell."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..common.clean_csv import CsvTable
from .row_diff import index_rows

# A few rows of any random holdout are the latest by chance.
_ENOUGH_LATER = 20


def unseen_rows(trained: Path, holdout: Path, target: str, matching: dict[str, Any]) -> list[bool]:
    """Later rows. If those are few, also the rows of other entities, or else those with other cells."""
    parts, time = (CsvTable([trained]), CsvTable([holdout])), matching["time"]
    clocks = [time] if time and parts[0].has(time) else []
    types = {target: "text", **dict.fromkeys(clocks, "date" if matching["dated"] else "number")}

    def indexes(*columns: str | None) -> list[Any]:
        known = [name for name in columns if name and parts[0].has(name)]
        return [index_rows(each, known, target, types, clocks) for each in parts]

    then, now = indexes(matching["key"])
    others, later = ~np.isin(now.features, then.features), np.zeros(len(now.features), bool)
    if clocks:
        # A time beyond the holdout's last is a placeholder.
        before, times = then.times[time], now.times[time]
        later = times > before[before <= np.nanmax(times)].max(initial=-np.inf)
        # Where the key names a row, a known key with a later time is an old row that was touched.
        if len(np.unique(then.features)) == len(then.features) and (later & others).any():
            later &= others
    if later.sum() >= _ENOUGH_LATER:
        return list(later.tolist())
    if not others.any():
        then, now = indexes(*matching["columns"])
        others = ~np.isin(now.features, then.features)
    return list((later | others).tolist())
