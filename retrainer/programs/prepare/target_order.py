"""Tells counts and ratings from codes, by whether the order of the numbers means anything in the data.

It compares the numbers' own order with shuffled ones: in how well the other columns explain the target, and
in how smoothly the counts of its values rise and fall.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..dataset.target import MAX_INFERRED_CLASSES

_SHUFFLES, _MOST_COLUMNS, _BANDS = 2000, 200, 10
# Of the shuffled orders, the share that may do as well: by the columns alone, or with help from the counts.
_CLEAR, _LIKELY, _TOGETHER = 0.02, 0.1, 0.01
# Or the counts are fairly smooth, and the numbers hold most of what any scoring of the values would.
_SMOOTH, _MOST_SIGNAL = 0.2, 0.8
# Many values are codes only if the columns tell them apart by this many times what chance does.
_TOLD_APART = 3


def is_ordered(features: pd.DataFrame, target: Any) -> bool:
    """In doubt, a few values are codes and many are a quantity."""
    codes = np.unique(target, return_inverse=True)[1]
    counts, own = np.bincount(codes), np.arange(codes.max() + 1)
    orders = np.vstack([own, np.random.default_rng(0).permuted(np.tile(own, (_SHUFFLES, 1)), axis=1)])
    between, freedom = _between_bands(features, codes, counts)
    scores = orders - (orders @ counts / len(codes))[:, None]
    by_columns = _share_as_good(((scores @ between) * scores).sum(axis=1) / (scores**2 @ counts))
    by_counts = _share_as_good(-np.abs(np.diff(np.log(counts)[orders])).sum(axis=1))
    if len(counts) <= MAX_INFERRED_CLASSES:
        is_likely = by_columns <= _LIKELY and by_columns * by_counts <= _TOGETHER
        # Shuffling says little of four or five values, or of a tail of rare ones.
        is_enough = by_counts <= _SMOOTH and _share_of_signal(between, freedom, counts) >= _MOST_SIGNAL
        return by_columns <= _CLEAR or is_likely or is_enough
    chi_squared = (np.diag(between) * len(codes) / counts).sum()
    return by_columns <= _CLEAR or chi_squared <= _TOLD_APART * freedom * (len(counts) - 1)


def _between_bands(features: pd.DataFrame, codes: Any, counts: Any) -> tuple[Any, int]:
    """The scatter of the values' indicators between the bands of all columns, and its degrees of freedom."""
    values, freedom = len(counts), 0
    between = np.zeros((values, values))
    for _, cells in features.iloc[:, :_MOST_COLUMNS].items():
        is_spread = cells.dtype.kind == "f" and cells.nunique() > 2 * _BANDS
        banded = np.ceil(cells.rank(pct=True) * _BANDS) if is_spread else cells
        bands, names = pd.factorize(banded, use_na_sentinel=False)
        if len(names) <= len(codes) / 5:
            table = np.bincount(bands * values + codes, minlength=len(names) * values).reshape(-1, values)
            sizes = table.sum(axis=1, keepdims=True)
            excess = (table - sizes * counts / len(codes)) / np.sqrt(sizes)
            between, freedom = between + excess.T @ excess, freedom + len(names) - 1
    return between, freedom


def _share_of_signal(between: Any, freedom: int, counts: Any) -> float:
    """What the columns explain of the values in their own order, over the most for any scores.

    Half of the next best counts against it, since classes lie apart in several directions and not in one.
    """
    shares, own = counts / counts.sum(), np.arange(len(counts))
    signal, scores = between - freedom * (np.diag(shares) - np.outer(shares, shares)), own - own @ shares
    most = np.linalg.eigvalsh(signal / np.sqrt(np.outer(shares, shares)))[-2:] @ [0.5, 1]
    return float(scores @ signal @ scores / (scores**2 @ shares) / most) if most > 1e-6 else 0


def _share_as_good(merits: Any) -> float:
    """As the first, which is the numbers' own order."""
    return float(np.mean(merits >= merits[0] - 1e-9 * abs(merits[0])))
