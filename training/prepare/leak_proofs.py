"""Evidence of a leak beyond a good score, which one honest column may have too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..checks.leakage import MIN_ROWS, NEARLY_EXACT
from ..common.errors import listed

_MOST_WORDS = 5
_BY_CHANCE, _LARGE_PART = 1e-9, 0.3


def proofs_of_leaks(
    features: pd.DataFrame, target: pd.Series[Any], strong: Sequence[str], *, classes: bool
) -> dict[str, str]:
    """For each column that has one, the evidence in words. `strong` are those that predict the target."""
    if len(target) < MIN_ROWS:
        return {}
    # An amount that is mostly 0 has two outcomes too.
    outcomes, found = pd.factorize(target if classes else target == target.mode()[0])[0], {}
    for name, cells in features.items():
        blank = (cells.isna() | (cells == "")).to_numpy()
        if any(_marks_one_outcome(rows, outcomes, classes=classes) for rows in (blank, ~blank)):
            found[str(name)] = f"the blanks of {name!r} follow it"
        elif (classes and _has_codes_for(cells[~blank], outcomes[~blank], len(cells))) or (
            name in strong and _is_copy(cells, target, classes=classes)
        ):
            found[str(name)] = f"{name!r} is a recoded copy of it"
    return found


def telling_words(texts: pd.Series[str], target: pd.Series[Any]) -> str:
    """The evidence, if a few words mark nearly every row of each class but one, and no other row."""
    words, labels = texts.str.lower().str.findall(r"\w+").map(set).tolist(), pd.factorize(target)[0]
    everywhere, found, misses = Counter(word for row in words for word in row), [], 0
    for label in range(labels.max() + 1):
        rows = [words[number] for number in np.flatnonzero(labels == label)]
        counts, total, own = Counter(word for row in rows for word in row), len(rows), list[str]()
        pure = {word for word, count in counts.items() if count >= max(5, NEARLY_EXACT * everywhere[word])}
        while len(own) < _MOST_WORDS and (
            left := Counter(word for row in rows for word in sorted(row & pure))
        ):
            own.append(left.most_common(1)[0][0])
            rows = [row for row in rows if own[-1] not in row]
        is_marked = len(rows) <= 0.1 * total and total >= 20
        found += own if is_marked else []
        if (misses := misses + (not is_marked)) > 1:
            return ""
    return f"words such as {listed(found, 3)} give it away" if found else ""


def _marks_one_outcome(rows: Any, outcomes: Any, *, classes: bool) -> bool:
    """Whether these rows have one outcome, far beyond chance, and are a large part of those that have it."""
    if not rows.any():
        return False
    own = outcomes == np.bincount(outcomes[rows]).argmax()
    strays, others = (~own & rows).sum(), (~own).sum()
    if strays > (1 - NEARLY_EXACT) * min(rows.sum(), others) or (1 - rows.mean()) ** others > _BY_CHANCE:
        return False
    # A reason for leaving may be given for only some. But most rows have the commonest outcome anyway, and
    # among many classes one may well be a kind of row that lacks a cell.
    is_rarer_of_two = classes and outcomes.max() == 1 and own.mean() < 0.6
    return bool(rows[own].mean() >= (_LARGE_PART if is_rarer_of_two else NEARLY_EXACT))


def _has_codes_for(cells: pd.Series[Any], outcomes: Any, rows: int) -> bool:
    """Whether most rows have one of a code or two for their class, which no other class has."""
    if (
        len(cells) < max(MIN_ROWS, rows / 2)
        or not 1 < (classes := len(np.unique(outcomes))) <= cells.nunique() <= 2 * classes
    ):
        return False
    counts = pd.crosstab(cells.to_numpy(), outcomes).to_numpy()
    right = np.where(counts == counts.max(axis=1, keepdims=True), counts, 0).sum(axis=0)
    return bool((right >= NEARLY_EXACT * counts.sum(axis=0)).all())


def _is_copy(cells: pd.Series[Any], target: pd.Series[Any], *, classes: bool) -> bool:
    if classes:
        # Each class has a code of its own. Of two, one is enough, as in a refund of 0 for all who stayed.
        codes = pd.Series(pd.factorize(cells)[0], cells.index)
        shares = codes.groupby(target).agg(lambda each: each.value_counts(normalize=True).iloc[0])
        return bool((shares < NEARLY_EXACT).sum() <= (len(shares) == 2))
    # In another unit, or on another scale. A code with a large effect has far fewer values.
    if cells.dtype.kind != "f" or cells.nunique() < min(200, target.nunique() / 2):
        return False
    pairs = pd.DataFrame({"cell": cells, "target": target}).dropna()
    ordered = (pairs.assign(cell=sign * pairs["cell"]).sort_values(["target", "cell"]) for sign in (1, -1))
    steps = (np.diff(each["cell"]) for each in ordered)
    return any((each < 0).sum() <= (1 - NEARLY_EXACT) * (each > 0).sum() for each in steps)
