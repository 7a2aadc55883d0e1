"""Compares rows that are being scored with the model's training data, by the rule for new rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks.anomalies import EXCESS, MOST_CODES, odd_numbers
from ..checks.broken_columns import MATTERS, broken_column, by_importance, describe_columns
from ..checks.parts import Parts, numbers_of
from ..common.cells import name_key
from ..common.errors import listed
from ..prepare.quality_checks import category_hash, distribution_of
from .baseline import Baseline

_MOST_ROWS, _MOST_CELLS = 10_000, 500_000
# A profile lists only the commonest categories. Unless those fill this share, a new one says nothing.
_WELL_KNOWN = 0.8
_NEARLY_ALL = 0.8


def input_warnings(rows: Path, baseline: Baseline) -> list[str]:
    """For a clean CSV file."""
    parts, present = Parts([rows]), set(map(name_key, pd.read_csv(rows, nrows=0).columns))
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
        for kind, odd, usual in _odd_cells(sample[name], column):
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


def distribution_in(cells: pd.Series[str], *, numeric: bool) -> dict[str, Any]:
    """As in a dataset's profile, so that the two can be compared."""
    values = pd.Series(numbers_of(cells)).dropna() if numeric else cells[cells != ""]
    return {"type": "number" if numeric else "text", "missing": 0, **distribution_of(values, numeric=numeric)}


def _least_share(kind: str, column: dict[str, Any]) -> float:
    """A new unit changes every number but 0, while a spike in prices or a storm changes only some.

    A column that the model hardly uses is likewise worth a word only if nearly all of it has changed.
    """
    filled = 1 - column["blank"]
    if column["importance"] is not None and column["importance"] < MATTERS:
        return float(_NEARLY_ALL * filled)
    if kind in ("high", "low", "outside"):
        return float(_NEARLY_ALL * filled * np.mean(np.array(column["quantiles"]) != 0))
    return 0


def _odd_cells(cells: pd.Series[str], column: dict[str, Any]) -> Iterator[tuple[str, Any, float]]:
    """Each kind of odd cell, the rows that have one, and their share in the training data."""
    blank, filled = (cells == "").to_numpy(), 1 - column["blank"]
    yield "blank", blank, column["blank"]
    if (known := sum(column["shares"].values())) >= _WELL_KNOWN:
        seen = [value for value in cells.unique() if category_hash(value) in column["shares"]]
        yield "codes", ~blank & ~cells.isin(seen).to_numpy(), max(0, 1 - known) * filled
    quantiles, numbers = np.array(column["quantiles"]), numbers_of(cells)
    values, counts = np.unique(quantiles, return_counts=True)
    if len(values) < 2:
        return
    rare = int((counts == 1).sum())
    # A count with a long tail has few quantiles too, but most of them come only once.
    codes = len(values) <= MOST_CODES and not (values % 1).any() and rare <= len(values) / 2
    odd = odd_numbers(numbers, blank, quantiles, codes=codes)
    if codes:
        # The quantiles miss about as many rare codes as they show.
        yield "codes", odd["codes"], rare / len(quantiles) * filled
        return
    # An endpoint leaves a number such as 1.234,50 to the model.
    if not column["respelled"]:
        yield "codes", odd["codes"], 0
    # Together, since a new unit sends a column with both signs out at both ends.
    outside = odd["high"] | odd["low"]
    sides = (kind for kind in ("high", "low") if odd[kind].sum() >= _NEARLY_ALL * outside.sum())
    yield next(sides, "outside"), outside, 0
    if 0 not in values:
        yield "zero", numbers == 0, 0
