"""What may be wrong with a table by itself, and the profile by which it is compared with another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..checks import leakage
from ..checks.odd_cells import distribution_of
from ..common.errors import listed
from ..dataset.target import Labels
from .leak_proofs import proofs_of_leaks, telling_words
from .profiling import Profiler

RARE_CLASS_ROWS = 10
_NO_DATE = r"|(?:[3-9]\d{3}|2099|0001|1753|1899)-\d\d-\d\d.*|(?:1900|1970)-01-01.*"
_DESCRIBED_COLUMNS = 500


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
    profiler: Profiler, sample: pd.DataFrame, labels: Labels, usable: Sequence[str], prose: Sequence[str] = ()
) -> Leaks:
    target, classes = sample[labels.name], labels.inferred_task() == "classification"
    # Of a date or a free text, only whether it is there: a day or a reason of leaving gives churn away.
    present = [*(name for name in usable if profiler.columns[name].type == "date"), *prose]
    given = {name: np.where(sample[name].str.fullmatch(_NO_DATE), "", "given") for name in present}
    features = sample[list(usable)].assign(**given)
    alone = leakage.leaking_columns(features, target, classes=classes)
    proven = proofs_of_leaks(features, target, alone, classes=classes)
    # Where there is nothing but text, reading it is the task.
    if classes and usable:
        proven = {name: said for name in prose if (said := telling_words(sample[name], target))} | proven
    together, is_exact = leakage.leaking_sum(features.drop(columns=alone), target)
    # One term may be nearly all of the sum.
    if alone and not proven and not is_exact and (whole := leakage.leaking_sum(features, target))[1]:
        together, is_exact = whole
    proven |= dict.fromkeys(together if is_exact else (), "it is their exact sum")
    return Leaks(alone, together, proven)


def findings(
    profiler: Profiler,
    sample: pd.DataFrame,
    labels: Labels,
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
