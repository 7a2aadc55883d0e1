"""The column to predict, with its task and its labels, and the column of `data.weight`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

from ..common.errors import InputError, listed
from ..portable.cells.canonical import canonical_label
from ..portable.cells.spelling import code_of
from .read_options import ColumnType

Task = Literal["classification", "regression"]

MIN_ROWS = 20
MAX_CLASSES = 1000
MAX_INFERRED_CLASSES = 20


@dataclass
class LabelCounts:
    """The target's values, counted until there are too many to be classes."""

    name: str
    type: ColumnType
    # The few words that keep it from being numbers.
    strays: Sequence[str] = ()
    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    # For each class, the codes that count as it, such as 042 and 0042.
    codes: dict[str, set[str]] = field(default_factory=dict)
    # Whether the order of its numbers means anything. None where that has not been measured.
    is_ordered: bool | None = None

    def add(self, cells: Iterable[str], counts: Iterable[int]) -> None:
        for cell, rows in zip(cells, counts, strict=True):
            self.rows += rows
            if rows and len(self.counts) <= MAX_CLASSES:
                self.counts[label := canonical_label(cell)] += rows
                if self.type == "text":
                    self.codes.setdefault(label, set()).add(code_of(cell))

    def classes(self) -> dict[str, int]:
        return dict(sorted(self.counts.items())) if len(self.counts) <= MAX_CLASSES else {}

    @property
    def may_be_codes(self) -> bool:
        """Whole numbers that each repeat. Many must also have few gaps, which a list of prices has not."""
        if self.type != "number" or not 2 < (distinct := len(self.counts)) <= min(MAX_CLASSES, self.rows / 5):
            return False
        values = [*map(float, self.counts)]
        is_dense = max(values) - min(values) < 1.2 * distinct
        return all(map(float.is_integer, values)) and (distinct <= MAX_INFERRED_CLASSES or is_dense)

    def inferred_task(self) -> Task:
        """Text, two values, and whole numbers whose order means nothing are classes."""
        if self.type != "number" or len(self.counts) <= 2:
            return "classification"
        is_ordered = len(self.counts) > MAX_INFERRED_CLASSES if self.is_ordered is None else self.is_ordered
        return "classification" if self.may_be_codes and not is_ordered else "regression"

    def check_rows(self) -> None:
        if self.rows < MIN_ROWS:
            raise InputError(
                f"There are too few rows to train and judge a model: {self.rows} have a target.",
                f"Supply at least {MIN_ROWS}, and check that the export finished.",
            )

    def unfit_for(self, task: Task) -> InputError | None:
        """Why the target cannot serve this task, if it cannot."""
        name, distinct = self.name, len(self.counts)
        if distinct == 1:
            kind = "class" if task == "classification" else "value"
            return InputError(
                f"The target {name!r} has only one {kind}, {listed(self.counts)}, "
                "so there is nothing to learn.",
                "Supply rows with other outcomes, or check data.target.",
            )
        if self.type != "number" and (
            task == "regression" or (distinct > MAX_INFERRED_CLASSES and self.strays)
        ):
            return InputError(
                f"The target {name!r} holds values that are not numbers: "
                f"{listed(self.strays or self.counts, 3)}.",
                "Correct them, add them to data.na_values, or check data.target and data.task. "
                "A metric such as rmse needs numbers too.",
            )
        if merged := next((each for each in self.codes.values() if len(each) > 1), None):
            return InputError(
                f"The target {name!r} has the classes {listed(sorted(merged))}, which are one number.",
                "Spell them alike if they are one class. If not, put a letter in front of each code.",
            )
        if task == "classification" and distinct > min(MAX_CLASSES, self.rows / 2):
            classes = f"over {MAX_CLASSES}" if distinct > MAX_CLASSES else distinct
            return InputError(
                f"The target {name!r} has {classes} classes in {self.rows} rows, too many to learn.",
                "Check data.target. A quantity needs data.task to be regression, with a metric such as rmse, "
                "and no positive class.",
            )
        return None


def typed_labels(target: pd.Series[str], kind: ColumnType, task: Task) -> npt.NDArray[Any]:
    """The target as the model returns it: whole numbers, other numbers, booleans or text."""
    if task == "regression":
        return target.to_numpy(dtype=np.float64)
    if kind == "boolean":
        return (target.str.lower() == "true").to_numpy()
    if kind == "number":
        numbers = pd.to_numeric(target).to_numpy()
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    return target.to_numpy(dtype=object)


def weights_of(cells: Any, name: str) -> Any:
    """Raises InputError unless every cell is a number that is not negative."""
    text = pd.Series(cells, dtype=object)
    weights = pd.to_numeric(text, errors="coerce").to_numpy(dtype=np.float64)
    if len(wrong := text[~(np.isfinite(weights) & (weights >= 0))]):
        cell = wrong.iloc[0]
        raise InputError(
            f"The weight {name!r} is {repr(cell[:40]) if cell else 'blank'} in a row with a target.",
            "Give each such row a number that is not negative. 0 makes a row count for nothing.",
        )
    return weights


def check_some_weight(total: float, name: str, rows: str) -> None:
    if not total > 0:
        raise InputError(f"The weight {name!r} is 0 in all {rows}.", "Check data.weight.")
