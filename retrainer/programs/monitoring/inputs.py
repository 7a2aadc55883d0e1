"""Compares rows that are being scored with the model's training data, by the rule for new rows."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks.broken_columns import EXCESS, MATTERS, broken_column, by_importance, describe_columns
from ..checks.odd_cells import NEARLY_ALL, odd_cells
from ..common.clean_csv import CsvTable, header_of
from ..common.errors import listed
from ..portable.cells.canonical import name_key
from .baseline import Baseline

_MOST_ROWS, _MOST_CELLS = 10_000, 500_000


def input_warnings(rows: Path, baseline: Baseline) -> list[str]:
    """For a clean CSV file."""
    parts, present = CsvTable([rows]), set(map(name_key, header_of(rows)))
    warnings, names = [], list(filter(parts.has, baseline.columns))
    if names and (broken := broken_in(sample_of(chunk for _, chunk in parts.chunks(names)), baseline)):
        said = describe_columns((each["name"], each["kind"], each["share"], each["usual"]) for each in broken)
        cause = f"These rows differ from the training data of version {baseline.version}"
        warnings.append(f"{cause}, so its predictions may be wrong: {said}.")
    if absent := [name for name in baseline.key if name_key(name) not in present]:
        warnings.append(
            f"The data lacks the key {listed(absent)}, so no label can be joined to these predictions."
        )
    return warnings


def sample_of(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Random rows, in their order."""
    random, kept, lots = np.random.RandomState(0), None, np.zeros(0)
    for chunk in chunks:
        kept, lots = pd.concat([kept, chunk], ignore_index=True), np.append(lots, random.rand(len(chunk)))
        chosen = np.sort(np.argsort(lots)[: max(1000, min(_MOST_ROWS, _MOST_CELLS // chunk.shape[1]))])
        kept, lots = kept.iloc[chosen], lots[chosen]
    assert kept is not None
    return kept.fillna("")


def broken_in(sample: pd.DataFrame, baseline: Baseline) -> list[dict[str, Any]]:
    """The most important first. `share` is of the rows from the first odd cell to the last."""
    rows, found = np.arange(len(sample)), []
    for name in filter(sample.columns.__contains__, baseline.columns):
        column = baseline.columns[name]
        for kind, odd, usual in odd_cells(sample[name], column):
            # A sorted file has all of its usual blanks in one stretch.
            if odd.mean() >= usual + EXCESS / 8:
                anomaly = {"column": name, "kind": kind, "usual": usual, "importance": column["importance"]}
                found.append(broken_column(anomaly, odd, rows, _least_share(kind, column)))
    return [
        {
            "name": e.name,
            "kind": e.kind,
            "share": len(e.rows) / len(e.span),
            "usual": e.usual,
            "matters": e.matters,
        }
        for e in by_importance(found)
    ]


def _least_share(kind: str, column: dict[str, Any]) -> float:
    """A new unit changes every number but 0, while a spike in prices or a storm changes only some.

    A column that the model hardly uses is likewise worth a word only if nearly all of it has changed.
    """
    filled = 1 - column["blank"]
    if column["importance"] is not None and column["importance"] < MATTERS:
        return float(NEARLY_ALL * filled)
    if kind in ("high", "low", "outside"):
        return float(NEARLY_ALL * filled * np.mean(np.array(column["quantiles"]) != 0))
    return 0
