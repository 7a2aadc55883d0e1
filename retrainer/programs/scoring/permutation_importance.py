"""How much worse a model does when one column is shuffled. Runs in the model's own environment."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..portable.cells.canonical import canonical_label
from .predictions import PREDICTION, PROBABILITY

IMPORTANCE_FILE = "importance.json"
_ROWS = 2000
_SECONDS = 10


def importance(
    answer: Callable[[pd.DataFrame], pd.DataFrame],
    rows: pd.DataFrame,
    truth: pd.Series[str],
    task: str,
    columns: Sequence[str] = (),
    at_once: int = 1,
) -> dict[str, Any] | None:
    """The rise in loss for each column, or each of `columns`, that there was time for. None on a failure.

    One call of `answer` gets the rows for `at_once` columns.
    """
    random, deadline = np.random.RandomState(0), time.monotonic() + _SECONDS
    chosen = random.permutation(len(rows))[:_ROWS]
    rows, actual = rows.iloc[chosen].reset_index(drop=True), truth.iloc[chosen].to_numpy()
    rises = {}
    try:
        measure, before = _loss(answer(rows), actual, task)
        names, size = list(columns or rows.columns), len(rows)
        for start in range(0, len(names), at_once):
            if time.monotonic() > deadline:
                break
            copies = {name: rows.copy() for name in names[start : start + at_once]}
            for name, shuffled in copies.items():
                shuffled[name] = rows[name].iloc[random.permutation(size)].to_numpy()
            answers = answer(pd.concat(copies.values(), ignore_index=True))
            for place, name in enumerate(copies):
                rise = _loss(answers.iloc[place * size : (place + 1) * size], actual, task)[1] - before
                if np.isfinite(rise):
                    rises[name] = rise
    except Exception as error:
        # A model may refuse rows that cannot occur. Its predictions still stand.
        print(f"Feature importance could not be measured: {error}")
        return None
    return {"measure": measure, "loss": before, "rises": rises, "columns": rows.shape[1]}


def _loss(answers: pd.DataFrame, actual: Any, task: str) -> tuple[str, float]:
    if task == "regression":
        return "rmse", float(
            np.sqrt(np.mean((answers[PREDICTION].to_numpy(dtype=float) - actual.astype(float)) ** 2))
        )
    labels = np.array([canonical_label(cell) for cell in actual])
    rated = [name for name in answers.columns if name.startswith(PROBABILITY)]
    if not rated:
        return "error rate", float(np.mean(labels != [canonical_label(str(v)) for v in answers[PREDICTION]]))
    errors = [
        (answers[n].to_numpy() - (labels == canonical_label(n[len(PROBABILITY) :]))) ** 2 for n in rated
    ]
    return "Brier score", float(np.mean(np.sum(errors, axis=0)) / 2)
