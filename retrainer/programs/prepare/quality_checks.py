"""What may be wrong with a table by itself, and the profile by which it is compared with another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..checks.leakage import MIN_ROWS, NEARLY_EXACT, leaking_columns, leaking_sum
from ..checks.odd_cells import distribution_of
from ..common.errors import listed
from ..dataset.target import LabelCounts
from .profiling import Profiler

RARE_CLASS_ROWS = 10
_NO_DATE = r"|(?:[3-9]\d{3}|2099|0001|1753|1899)-\d\d-\d\d.*|(?:1900|1970)-01-01.*"
_DESCRIBED_COLUMNS = 500

_MOST_WORDS = 5
_BY_CHANCE, _LARGE_PART = 1e-9, 0.3


@dataclass(frozen=True)
class Leaks:
    """Columns that nearly give the target away. `proven` says of some what there is beyond a good score."""

    alone: list[str]
    together: list[str]
    proven: dict[str, str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.proven, *self.alone, *self.together]))


def leaks_of(
    profiler: Profiler,
    sample: pd.DataFrame,
    labels: LabelCounts,
    usable: Sequence[str],
    prose: Sequence[str] = (),
) -> Leaks:
    target, classes = sample[labels.name], labels.inferred_task() == "classification"
    # Of a date or a free text, only whether it is there: a day or a reason of leaving gives churn away.
    present = [*(name for name in usable if profiler.columns[name].type == "date"), *prose]
    given = {name: np.where(sample[name].str.fullmatch(_NO_DATE), "", "given") for name in present}
    features = sample[list(usable)].assign(**given)
    alone = leaking_columns(features, target, classes=classes)
    proven = _proofs_of_leaks(features, target, alone, classes=classes)
    # Where there is nothing but text, reading it is the task.
    if classes and usable:
        proven = {name: said for name in prose if (said := _telling_words(sample[name], target))} | proven
    together, is_exact = leaking_sum(features.drop(columns=alone), target)
    # One term may be nearly all of the sum.
    if alone and not proven and not is_exact and (whole := leaking_sum(features, target))[1]:
        together, is_exact = whole
    proven |= dict.fromkeys(together if is_exact else (), "it is their exact sum")
    return Leaks(alone, together, proven)


def findings(
    profiler: Profiler,
    sample: pd.DataFrame,
    labels: LabelCounts,
    usable: Sequence[str],
    leaks: Leaks | None = None,
) -> dict[str, str]:
    """The text of each check that finds something. `leaks` is the result of `leaks_of`, if that is known."""
    found, leaks = {}, leaks or leaks_of(profiler, sample, labels, usable)
    if leaks.columns:
        alone = [name for name in leaks.columns if name not in leaks.together]
        ways = [
            f"{listed(names)} {how}"
            for names, how in ((alone, "alone"), (leaks.together, "together"))
            if names
        ]
        proof = "".join(f": {each}" for each in list(leaks.proven.values())[:1])
        found["leaks"] = (
            f"{labels.name!r} follows almost exactly from {', and from '.join(ways)}, a likely leak{proof}. "
            "Add columns that are known only after the outcome to data.drop."
        )
    repeats, exact = profiler.duplicates()
    if repeats:
        found["duplicates"] = (
            f"{'' if exact else 'About '}{repeats:,} of {profiler.rows:,} rows are duplicates. "
            "They are kept, and on one side of the split."
        )
    if rare := [label for label, rows in labels.classes().items() if rows < RARE_CLASS_ROWS]:
        found["rare_classes"] = (
            f"{labels.name!r} has rare classes, with under {RARE_CLASS_ROWS} rows each: {listed(rare, 5)}. "
            "A model can hardly learn them, or be judged on them."
        )
    if ordered := [
        name for name in profiler.columns if name != labels.name and _in_time_order(profiler, name)
    ]:
        found["time_order"] = (
            f"The rows are in time order, by {ordered[0]!r}, but the split is random. "
            "A model may do far worse on later rows than its holdout says. split.time holds out the newest."
        )
    return found


def profile_of(profiler: Profiler, sample: pd.DataFrame, compared: Sequence[str]) -> dict[str, Any]:
    """It holds no text from a cell. Only the columns in `compared` get a distribution."""
    columns, described = {}, set(compared[:_DESCRIBED_COLUMNS])
    for name, column in profiler.columns.items():
        entry: dict[str, Any] = {"type": column.type, "missing": profiler.measures[name].missing}
        if column.respelled:
            entry["respelled"] = True
        if column.convention:
            entry |= {"convention": column.convention, "assumed": column.assumed}
        if name in described and column.type != "date":
            values = sample[name].dropna() if column.type == "number" else sample[name][sample[name] != ""]
            entry |= distribution_of(values, numeric=column.type == "number")
        columns[name] = entry
    return {
        "columns": columns,
        "checkpoints": profiler.checkpoints,
        "digest": profiler.digest,
        "sketch": profiler.sketch(),
    }


def _in_time_order(profiler: Profiler, name: str) -> bool:
    measures = profiler.measures[name]
    steps = measures.rises + measures.falls
    # Several series, one after another, step back once each.
    return (
        profiler.columns[name].type == "date"
        and steps >= 5
        and max(measures.rises, measures.falls) >= 0.9 * steps
    )


def _proofs_of_leaks(
    features: pd.DataFrame, target: pd.Series[Any], strong: Sequence[str], *, classes: bool
) -> dict[str, str]:
    """Evidence in words, beyond a good score, which an honest column may have too.

    `strong` are the columns that predict the target.
    """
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


def _telling_words(texts: pd.Series[str], target: pd.Series[Any]) -> str:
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
