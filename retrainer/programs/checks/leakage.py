"""Finds features that give the target away: one alone, or several that add up to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import numpy.typing as npt

MIN_ROWS = 60
NEARLY_EXACT = 0.99
_TOGETHER = 0.9999
_MAX_COLUMNS = 200


def leaking_columns(
    features: pd.DataFrame, target: pd.Series[Any], *, classes: bool, least: float = NEARLY_EXACT
) -> list[str]:
    if len(target) < MIN_ROWS or features.empty:
        return []
    # Shuffled, since every other row is held back and a target may alternate.
    order = np.random.RandomState(0).permutation(len(target))
    features, target = features.iloc[order], target.iloc[order]
    answers = pd.factorize(target)[0] if classes else target.to_numpy(dtype=np.float64)
    # Each half of the rows is asked about in turn.
    return [
        name
        for name in features.columns
        if all(
            _strength(features[name].iloc[skip:], answers[skip:], classes=classes) >= least for skip in (0, 1)
        )
    ]


def leaking_sum(features: pd.DataFrame, target: pd.Series[Any]) -> tuple[list[str], bool]:
    """The columns of numbers in a weighted sum that is the target, and whether it is so but for rounding."""
    numbers = features.select_dtypes("number")
    if target.dtype.kind != "f" or len(target) < MIN_ROWS or numbers.shape[1] < 2:
        return [], False
    numbers = numbers.loc[:, numbers.notna().mean() > 0.5]
    complete = numbers.notna().all(axis="columns")
    if complete.sum() >= max(MIN_ROWS, len(target) / 10):
        numbers, target = numbers[complete], target[complete]
    if numbers.shape[1] < 2:
        return [], False
    wanted = _standard(target.to_numpy()[:, None])[:, 0]
    inputs = _standard(numbers.fillna(numbers.median()).fillna(0).to_numpy())
    # With nearly as many columns as rows, any target is such a sum.
    strongest = np.sort(np.argsort(-abs(inputs.T @ wanted))[: min(_MAX_COLUMNS, len(target) // 4)])
    weights = np.linalg.lstsq(inputs[:, strongest], wanted, rcond=None)[0]
    if not wanted.any() or (left := np.mean((inputs[:, strongest] @ weights - wanted) ** 2)) > 1 - _TOGETHER:
        return [], False
    names = [str(numbers.columns[i]) for i, weight in zip(strongest, weights) if abs(weight) > 0.01]
    return names, bool(left < (1 - _TOGETHER) / 100)


def _standard(numbers: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    scaled = numbers / np.maximum(abs(numbers).max(axis=0), 1e-300)
    centred = scaled - scaled.mean(axis=0)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-12))


def _strength(column: pd.Series[Any], answers: npt.NDArray[Any], *, classes: bool) -> float:
    """Balanced accuracy, or R², of predicting every other row from the rows between by this column."""
    # A blank is a group too. The argument for that needs pandas 1.5.
    groups = np.unique(pd.factorize(column)[0], return_inverse=True)[1]
    if column.dtype.kind == "f" and groups.max() >= 20:
        known = column.notna().to_numpy()
        if not classes and known.mean() > 0.5 and np.ptp(answers[known]):
            ranks = _standard(np.column_stack([column[known].rank(), pd.Series(answers[known]).rank()]))
            return float(np.mean(ranks[:, 0] * ranks[:, 1]) ** 2)
        # Each value goes with the nearest that the other rows have.
        seen = np.unique(column[::2].dropna())
        edges = seen[:-1] / 2 + seen[1:] / 2
        groups = np.where(known, np.searchsorted(edges, column) + 1, 0)
    learned, asked, truth = pd.Series(answers[::2]), groups[1::2], answers[1::2]
    if not classes:
        guesses = learned.groupby(groups[::2]).mean().reindex(asked).fillna(learned.mean()).to_numpy()
        with np.errstate(all="ignore"):
            return float(1 - np.mean((guesses - truth) ** 2) / np.var(truth))
    guess = np.full(groups.max() + 1, -1)
    size = answers.max() + 1
    pairs, counts = np.unique(groups[::2] * size + answers[::2], return_counts=True)
    # In rising order of count, so that a group's commonest class is written last.
    pairs = pairs[np.argsort(counts, kind="stable")]
    guess[pairs // size] = pairs % size
    rows, right = np.bincount(truth), np.bincount(truth, guess[asked] == truth)
    common = rows >= 5
    return float(np.mean(right[common] / rows[common])) if common.sum() > 1 else 0
