"""The key that joins a prediction to its label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import Parts
from .baseline import Baseline

NO_KEY = 0
# A few keys may repeat in sound data, such as the hour in which the clocks go back.
_MOST_REPEATS = 0.05
_WITH_OFFSET = r"\d{4}-\d\d-\d\d[T ][\d:.]+[+-][\d:]+"


def hashed_keys(rows: pd.DataFrame, key: Sequence[str]) -> Any:
    """A 64-bit hash for each row, or NO_KEY where a cell of the key is blank or absent."""
    if not key or not set(key) <= set(rows.columns):
        return np.full(len(rows), NO_KEY, np.uint64)
    hashes, cells = _hashed(rows, key)
    return np.where((cells == "").any(axis="columns"), np.uint64(NO_KEY), hashes)


def names_one_row(holdout: Path, key: Sequence[str], features: Sequence[str]) -> bool:
    """False for a key such as a customer's, whose many rows would all get the label of the last one."""
    parts = Parts([holdout])
    if not all(map(parts.has, key)):
        return True
    rows = next(parts.chunks(list(dict.fromkeys([*key, *filter(parts.has, features)]))))[1].drop_duplicates()
    keys = pd.Series(hashed_keys(rows, key))
    return not keys[keys != NO_KEY].duplicated().mean() > _MOST_REPEATS


@dataclass(frozen=True)
class TrainedRows:
    """The rows that a model was trained on, on which its score would flatter it.

    A row must agree in its features too, since a customer's key comes back each month with a new label.
    """

    columns: Sequence[str] = ()
    hashes: Any = ()

    @classmethod
    def of(cls, file: Path | None, model: Baseline) -> TrainedRows:
        if file is None or not model.key or not all(map((parts := Parts([file])).has, model.key)):
            return cls()
        columns = list(dict.fromkeys([*model.key, *filter(parts.has, model.columns)]))
        return cls(columns, np.concatenate([_hashed(rows, columns)[0] for _, rows in parts.chunks(columns)]))

    def among(self, rows: pd.DataFrame) -> Any:
        if not self.columns or not set(self.columns) <= set(rows.columns):
            return np.zeros(len(rows), bool)
        return np.isin(_hashed(rows, self.columns)[0], self.hashes)


def _hashed(rows: pd.DataFrame, columns: Sequence[str]) -> tuple[Any, pd.DataFrame]:
    cells = pd.DataFrame({number: _plain(rows[name]) for number, name in enumerate(columns)})
    return pd.util.hash_pandas_object(cells, index=False, categorize=False).to_numpy(), cells


def last_of_each(keys: Any) -> Any:
    """The rows that no later row with the same key replaces."""
    return np.flatnonzero((keys == NO_KEY) | ~pd.Series(keys).duplicated(keep="last").to_numpy())


def _plain(cells: pd.Series[str]) -> pd.Series[str]:
    """A file and a request may write one key as 17 and 17.0, or one moment in several ways.

    Case and leading zeros count, since two keys may differ in nothing else.
    """
    cells = cells.fillna("").astype("string[pyarrow]").str.strip()
    if (zoned := cells.str.fullmatch(_WITH_OFFSET).to_numpy(dtype=bool)).any():
        moments = pd.to_datetime(cells[zoned], format="ISO8601", utc=True, errors="coerce")
        cells[zoned] = moments.dt.strftime("%Y-%m-%d %H:%M:%S.%f").fillna(cells[zoned])
    cells = cells.str.replace(r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+)?Z?$", r"\1 \2", regex=True)
    return cells.str.removesuffix(" 00:00:00").str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).astype(object)
