"""Which cells are unlike a model's training data. For a run's new rows and for scored rows alike."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of
from ..portable.cells.canonical import folded

# A column of whole numbers with no more values than this holds codes.
_MOST_CODES = 20
CATEGORIES = 30
NEARLY_ALL = 0.8


def distribution_of(values: pd.Series[Any], *, numeric: bool, most: int = CATEGORIES) -> dict[str, Any]:
    """Of cells that are not blank: 50 quantiles, or the shares of the commonest categories by their hash."""
    if numeric:
        places = np.ceil(np.linspace(0.01, 0.99, 50) * len(values) - 1e-9).astype(int) - 1
        return {"sampled": len(values), "quantiles": np.sort(values)[places].tolist() if len(values) else []}
    shares = values.map({v: _category_hash(v) for v in values.unique()}).value_counts(normalize=True)
    return {"sampled": len(values), "shares": shares.sort_index().nlargest(most).round(5).to_dict()}


def distribution_in(cells: pd.Series[str], *, numeric: bool, most: int = CATEGORIES) -> dict[str, Any]:
    """As in a dataset's profile, so that the two can be compared."""
    values = pd.Series(numbers_of(cells)).dropna() if numeric else cells[cells != ""]
    return {
        "type": "number" if numeric else "text",
        "missing": 0,
        **distribution_of(values, numeric=numeric, most=most),
    }


def odd_cells(cells: pd.Series[str], column: dict[str, Any]) -> Iterator[tuple[str, Any, float]]:
    """Each kind of odd cell, the rows that have one, and their share in the training data.

    `column` has the training data's distribution and its share of `blank` cells. For a part of a date,
    `calendar` is its largest possible value: a season excuses drift, but no blank or impossible value.
    """
    blank, filled = (cells == "").to_numpy(), 1 - column["blank"]
    yield "blank", blank, column["blank"]
    quantiles, shares = np.array(column.get("quantiles", ())), column.get("shares", {})
    numbers = numbers_of(cells) if len(quantiles) else np.full(len(cells), np.nan)
    # Once the names of all the weekdays or months are known, any other is odd.
    if (limit := column.get("calendar")) is not None and len(shares) < (7 if limit == 366 else limit):
        yield "impossible", (numbers > limit) | (numbers < min(0, quantiles.min(initial=0))), 0
        return
    # Unless the known categories fill nearly all rows, a new one says nothing.
    if (known := sum(shares.values())) >= NEARLY_ALL:
        seen = [value for value in cells.unique() if _category_hash(value) in shares]
        yield "codes", ~blank & ~cells.isin(seen).to_numpy(), max(0, 1 - known) * filled
    values, counts = np.unique(quantiles, return_counts=True)
    if len(values) < 2:
        return
    # A count with a long tail has few quantiles too, but most of them come only once.
    if (
        (rare := int((counts == 1).sum())) <= len(values) / 2
        and len(values) <= _MOST_CODES
        and not (values % 1).any()
    ):
        # The quantiles miss about as many rare codes as they show.
        yield "codes", ~blank & ~np.isin(numbers, values), rare / len(quantiles) * filled
        return
    # An endpoint leaves a number such as 1.234,50 to the model.
    if not column.get("respelled"):
        yield "codes", ~blank & np.isnan(numbers), 0
    span, smallest = np.ptp(values), abs(values[values != 0]).min()
    high, low = (
        numbers > values[-1] + span,
        (numbers < values[0] - span) | ((numbers != 0) & (abs(numbers) < smallest / 2)),
    )
    # Together, since a new unit sends a column with both signs out at both ends.
    sides = (
        kind for kind, rows in (("high", high), ("low", low)) if rows.sum() >= NEARLY_ALL * (high | low).sum()
    )
    yield next(sides, "outside"), high | low, 0
    if 0 not in values:
        yield "zero", numbers == 0, 0


def _category_hash(category: str) -> str:
    return hashlib.sha256(folded(category).encode()).hexdigest()[:8]
