"""Decides which rows are held out.

A row's side depends only on its own values, so it stays put as the data grows or is reordered, and
equal rows stay together. Champions outlive releases, so a change to this hash needs a new `SCHEME`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

from ..portable.cells.canonical import canonical, folded
from .column_roles import SCHEME as SCHEME

VALIDATION_FRACTION = 0.2


def hashed_spelling(cell: str) -> str:
    return json.dumps(canonical(cell))


def positions(rows: Iterable[bytes]) -> npt.NDArray[np.float64]:
    """A number in [0, 1) for each row, given as its cells' spellings joined by commas."""
    digests = b"".join([hashlib.sha256(row).digest() for row in rows])
    # The first six bytes of each.
    firsts: npt.NDArray[np.uint64] = np.frombuffer(digests, ">u8")[::4] >> np.uint64(16)
    return firsts.astype(np.float64) / 2**48


def row_positions(frame: pd.DataFrame, columns: Sequence[str]) -> npt.NDArray[np.float64]:
    parts = [
        frame[name].map({cell: hashed_spelling(cell) for cell in frame[name].unique()})
        for name in sorted(columns, key=folded)
    ]
    return positions(",".join(row).encode() for row in zip(*parts, strict=True))


def time_ranks(times: pd.Series[str], ties: Literal["min", "max"]) -> pd.Series[float]:
    """For each row, the share of the rows up to it. NaN for a row with no time."""
    known = times.mask(times == "")
    numbers = pd.to_numeric(known, errors="coerce")
    # Plain dates sort as text.
    return (numbers if numbers.count() == known.count() else known).rank(method=ties, pct=True)


def newest_rows(times: pd.Series[str]) -> npt.NDArray[np.bool_]:
    """About the newest fifth. Rows of one moment stay together, and rows with no time train."""
    ranks = time_ranks(times, "min")
    newest = (ranks >= min(1 - VALIDATION_FRACTION, ranks.max())) & (ranks > ranks.min())
    return newest.to_numpy(dtype=bool)


def fold_rows(
    groups: npt.NDArray[np.float64], strata: npt.NDArray[Any], count: int
) -> list[npt.NDArray[np.bool_]]:
    """Deals the groups of each stratum out to the folds. A stratum's only group always trains."""
    first = pd.DataFrame({"group": groups, "stratum": strata}).drop_duplicates("group")
    dealt = first[first.duplicated("stratum", keep=False)].sort_values(["stratum", "group"])["group"]
    return [np.isin(groups, dealt.iloc[fold::count]) for fold in range(min(count, len(dealt)))]


def validation_rows(groups: npt.NDArray[np.float64], strata: npt.NDArray[Any]) -> npt.NDArray[np.bool_]:
    """A fifth of the groups of each stratum, the same for every trial. A stratum's only group trains."""
    first = pd.DataFrame({"group": groups, "stratum": strata}).drop_duplicates("group")
    chosen: list[float] = []
    for _, members in first.groupby("stratum")["group"]:
        if len(members) > 1:
            chosen.extend(members.nlargest(max(1, round(len(members) * VALIDATION_FRACTION))))
    return np.isin(groups, chosen)
