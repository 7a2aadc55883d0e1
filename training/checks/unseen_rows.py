"""After a change of split, finds the held-out rows that an earlier model has not trained on."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .parts import Parts
from .row_diff import index_rows

UNSEEN_FILE = "unseen.json"


def unseen_rows(trained: Path, holdout: Path, target: str, matching: dict[str, Any]) -> list[bool]:
    """Those that are later than all of its rows, or else of other entities, or else with other cells."""
    parts, time, key = (Parts([trained]), Parts([holdout])), matching["time"], matching["key"]

    def indexes(columns: list[str], clocks: list[str]) -> list[Any]:
        types = {target: "text", **dict.fromkeys(clocks, "date" if matching["dated"] else "number")}
        return [index_rows(each, columns, target, types, clocks) for each in parts]

    if time and parts[0].has(time):
        then, now = (each.times[time] for each in indexes([], [time]))
        # The far future stands for "never".
        return list((now > np.nanmax(np.append(then[then <= np.nanmax(now)], -np.inf))).tolist())
    for columns in ([key] if key else [], matching["columns"]):
        then, now = indexes([name for name in columns if parts[0].has(name)], [])
        if (unseen := ~np.isin(now.features, then.features)).any():
            break
    return list(unseen.tolist())
