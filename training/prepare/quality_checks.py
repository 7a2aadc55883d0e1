"""What may be wrong with a table by itself, and the profile by which it is compared with another."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..checks import leakage
from ..common.cells import folded
from ..common.errors import listed
from ..dataset.target import Labels
from .profiling import Profiler

RARE_CLASS_ROWS = 10
_QUANTILES = np.linspace(0.01, 0.99, 50)
_CATEGORIES = 30
_DESCRIBED_COLUMNS = 500


def leaks_of(
    profiler: Profiler, sample: pd.DataFrame, labels: Labels, usable: Sequence[str], prose: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """The columns that give the target away alone, and those that do so together."""
    target, classes = sample[labels.name], labels.inferred_task() == "classification"
    features = sample[list(usable)]
    # Of a date or a free text, only whether it is there: a day or a reason of leaving gives churn away.
    present = [*(name for name in usable if profiler.columns[name].type == "date"), *prose]
    features = features.assign(**{name: sample[name] != "" for name in present})
    telling = leakage.leaking_columns(features, target, classes=classes)
    return telling, leakage.leaking_sum(features.drop(columns=telling), target)


def findings(
    profiler: Profiler,
    sample: pd.DataFrame,
    labels: Labels,
    usable: Sequence[str],
    leaks: tuple[list[str], list[str]] | None = None,
) -> dict[str, str]:
    """The text of each check that finds something. `leaks` is the result of `leaks_of`, if that is known."""
    found = {}
    telling, sums = leaks or leaks_of(profiler, sample, labels, usable)
    if telling or sums:
        ways = [f"{listed(telling)} alone"] * bool(telling) + [f"{listed(sums)} together"] * bool(sums)
        found["leaks"] = (
            f"{labels.name!r} follows almost exactly from {', and from '.join(ways)}, a likely leak. "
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
    return {"columns": columns, "checkpoints": profiler.checkpoints}


def distribution_of(values: pd.Series[Any], *, numeric: bool) -> dict[str, Any]:
    """Of cells that are not blank: their quantiles, or the shares of the commonest categories."""
    if numeric:
        quantiles = np.quantile(values, _QUANTILES, method="inverted_cdf").tolist() if len(values) else None
        return {"sampled": len(values)} | ({"quantiles": quantiles} if quantiles else {})
    shares = values.map({v: category_hash(v) for v in values.unique()}).value_counts(normalize=True)
    return {"sampled": len(values), "shares": shares.sort_index().nlargest(_CATEGORIES).round(4).to_dict()}


def category_hash(category: str) -> str:
    return hashlib.sha256(folded(category).encode()).hexdigest()[:8]


def _in_time_order(profiler: Profiler, name: str) -> bool:
    measures = profiler.measures[name]
    steps = measures.rises + measures.falls
    # Several series, one after another, step back once each.
    return (
        profiler.columns[name].type == "date"
        and steps >= 5
        and max(measures.rises, measures.falls) >= 0.9 * steps
    )
