"""The table that every model's answers are put in: `prediction`, then `probability_<class>`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError

PREDICTIONS_FILE = "predictions.csv"
SLICES_FILE = "slices.csv"
PREDICTION = "prediction"
PROBABILITY = "probability_"
# Beside a forecast: what seasonal naive says of the same row, and what MASE divides its error by.
BASELINE, SCALE = "seasonal_naive", "scale"


def is_answer(column: str) -> bool:
    """As against the extras that a script's model may return."""
    return column == PREDICTION or column.startswith(PROBABILITY)


def one_for_each_row(answers: Any, rows: int) -> Any:
    if answers.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"The model answered {rows} rows with an array of shape {answers.shape}.",
            "Its predict method must return one value for each row, or one probability for each class.",
        )
    return answers.reshape(-1)


def predictions_of(model: Any, rows: Any, *, probabilities: bool = True, labels: bool = True) -> pd.DataFrame:
    """Without `labels`, a model that gives probabilities is asked only once."""
    table, rates = {}, probabilities and gives_probabilities(model)
    if labels or not rates:
        table[PREDICTION] = one_for_each_row(np.asarray(model.predict(rows)), len(rows))
    if rates:
        rated = np.asarray(model.predict_proba(rows))
        table.update({f"{PROBABILITY}{label}": rated[:, i] for i, label in enumerate(model.classes_)})
    return pd.DataFrame(table)


def gives_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba") and hasattr(model, "classes_")
