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
) -> dict[str, Any] | None:
    """The rise in loss for each column, or each of `columns`, that there was time for. None on a failure."""
    random, deadline = np.random.RandomState(0), time.monotonic() + _SECONDS
    chosen = random.permutation(len(rows))[:_ROWS]
    rows, actual = rows.iloc[chosen].reset_index(drop=True), truth.iloc[chosen].to_numpy()
    rises = {}
    try:
        measure, before = _loss(answer(rows), actual, task)
        for name in columns or rows.columns:
            if time.monotonic() > deadline:
                break
            shuffled = rows.copy()
            shuffled[name] = rows[name].iloc[random.permutation(len(rows))].to_numpy()
            rise = _loss(answer(shuffled), actual, task)[1] - before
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
