"""The column to predict: its task and its labels."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

from .cells import canonical_label, is_number
from .columns import column_type, stray_text
from .errors import InputError, listed

Task = Literal["classification", "regression"]

MIN_ROWS = 20
MAX_CLASSES = 1000
MAX_INFERRED_CLASSES = 20


def infer_task(target: pd.Series[str]) -> Task:
    """Text, two values, or a few whole numbers that each repeat are classes. Other numbers are quantities."""
    if column_type(target) != "number":
        return "classification"
    values = {float(cell) for cell in target.unique()}
    few = len(values) <= min(MAX_INFERRED_CLASSES, len(target) / 5)
    whole = all(value.is_integer() for value in values)
    return "classification" if len(values) <= 2 or (few and whole) else "regression"


def check_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(
            f"There are too few rows to train and judge a model: {count} have a target.",
            f"Supply at least {MIN_ROWS}, and check that the export finished.",
        )


def unfit_for(task: Task, target: pd.Series[str]) -> InputError | None:
    """Why the target cannot serve this task, if it cannot."""
    values = {canonical_label(cell) for cell in target.unique()}
    name = target.name
    if len(values) == 1:
        kind = "class" if task == "classification" else "value"
        return InputError(
            f"The target {name!r} has only one {kind}, {target.iloc[0]!r}, so there is nothing to learn.",
            "Supply rows with other outcomes, or check data.target.",
        )
    not_numbers = [cell for cell in target.unique() if not (is_number(cell) and math.isfinite(float(cell)))]
    many = len(values) > MAX_INFERRED_CLASSES
    if not_numbers and (task == "regression" or (many and stray_text(target))):
        return InputError(
            f"The target {name!r} holds values that are not numbers: {listed(not_numbers, 3)}.",
            "Correct them, add them to data.na_values, or check data.target and data.task.",
        )
    if task == "classification" and len(values) > min(MAX_CLASSES, len(target) / 2):
        return InputError(
            f"The target {name!r} has {len(values)} classes in {len(target)} rows, too many to learn.",
            "Check data.target, or set data.task to regression if it is a quantity.",
        )
    return None


def typed_labels(target: pd.Series[str], task: Task) -> npt.NDArray[Any]:
    """The target as the model returns it: whole numbers, other numbers, booleans or text."""
    if task == "regression":
        return target.to_numpy(dtype=np.float64)
    kind = column_type(target)
    if kind == "boolean":
        return (target.str.lower() == "true").to_numpy()
    if kind == "number":
        numbers = pd.to_numeric(target).to_numpy()
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    return target.to_numpy(dtype=object)
