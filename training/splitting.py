"""Decides which rows are held out.

A row's side depends only on its own values, so it stays put as the data grows or is reordered, and
equal rows stay together. Champions outlive releases, so a change to this hash needs a new SCHEME.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from .cells import canonical, folded

SCHEME = 1
VALIDATION_FRACTION = 0.2


def row_positions(frame: pd.DataFrame, columns: Sequence[str]) -> npt.NDArray[np.float64]:
    """A number in [0, 1) for each row, from its values in `columns`."""
    parts = [
        frame[name].map({cell: json.dumps(canonical(cell)) for cell in frame[name].unique()})
        for name in sorted(columns, key=folded)
    ]
    digests = (hashlib.sha256(",".join(row).encode()).digest() for row in zip(*parts, strict=True))
    return np.fromiter((int.from_bytes(d[:6], "big") / 2**48 for d in digests), np.float64, len(frame))


def held_out(frame: pd.DataFrame, columns: Sequence[str], fraction: float) -> npt.NDArray[np.bool_]:
    return row_positions(frame, columns) < fraction


def validation_rows(groups: npt.NDArray[np.float64], strata: npt.NDArray[Any]) -> npt.NDArray[np.bool_]:
    """A fifth of the groups of each stratum, the same for every trial. A stratum's only group trains."""
    first = pd.DataFrame({"group": groups, "stratum": strata}).drop_duplicates("group")
    chosen: list[float] = []
    for _, members in first.groupby("stratum")["group"]:
        if len(members) > 1:
            chosen.extend(members.nlargest(max(1, round(len(members) * VALIDATION_FRACTION))))
    return np.isin(groups, chosen)
