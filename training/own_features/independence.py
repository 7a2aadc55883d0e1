"""Refuses a feature function whose result for a row depends on the other rows. A request may hold one row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from .derivation import agree
from .function import Function

_SAMPLE_ROWS, _RANDOM_SINGLES, _MOST_SINGLES = 5000, 20, 150
_REMEDY = (
    "A request may hold a single row, so serving would differ from training. Write such values as "
    "constants, or compute the column in the data. The trainer scales, encodes and fills columns itself."
)


def check_independence(function: Function, step: Any, typed: pd.DataFrame) -> None:
    with function.explained():
        whole, again = step.apply(typed), step.apply(typed)
    if unsteady := _differing(whole, again):
        raise function.refusal(
            f"gives other values of {listed(unsteady, 4)} each time that it is called",
            "Use neither random numbers nor the clock.",
        )
    for places in _subsets(typed):
        try:
            with function.explained():
                part = step.apply(typed.iloc[places].reset_index(drop=True))
        except InputError as error:
            raise InputError(
                f"{error.cause} It works on all the rows, but not on {len(places):,}.", _REMEDY
            ) from None
        if differing := _differing(whole.iloc[places], part):
            raise function.refusal(f"makes {listed(differing, 4)} depend on the other rows", _REMEDY)


def _differing(one: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    names = dict.fromkeys([*one.columns, *other.columns])
    return [
        name
        for name in names
        if name not in one or name not in other or not agree(one[name], other[name]).all()
    ]


def _subsets(typed: pd.DataFrame) -> Iterator[Any]:
    """Half of the rows in another order, then single rows, such as filling or clipping would change."""
    shuffled = np.random.default_rng(0).permutation(len(typed))
    yield shuffled[: min(_SAMPLE_ROWS, len(typed) // 2)]
    blanks = [column.isna().argmax() for _, column in typed.items() if column.isna().any()]
    ends = []
    for _, column in typed.items():
        if column.notna().any():
            texts = column.astype(str)
            ranks = texts.map(texts.value_counts()) if column.dtype == object else column
            ends += [ranks.argmin(), ranks.argmax()]
    for place in list(dict.fromkeys([*shuffled[:_RANDOM_SINGLES], *blanks, *ends]))[:_MOST_SINGLES]:
        yield [place]
