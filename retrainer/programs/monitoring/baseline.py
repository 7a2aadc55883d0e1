"""What served rows are compared with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Baseline:
    """One model's training data, in brief. It holds no row, and no text from a cell.

    Attributes:
        version: The model's version.
        columns: The profile of each compared feature, with the share that is `blank` and its `importance`.
        classes: The labels that the model knows, in order. Empty for regression.
        metric: The metric that the gate judged it by.
        key: The columns that join a prediction to its label. Empty if predictions are not logged.
        positive: The positive class, if it has one.
        costs: Those of a false negative and of a false positive.
        function: The fields of an `OwnMetric`, if the metric is a user's function.
        forecasts: Its predictions come with bounds, and with seasonal naive's.
    """

    version: int
    columns: dict[str, dict[str, Any]]
    classes: Sequence[str]
    metric: str
    key: Sequence[str] = ()
    positive: str | None = None
    costs: Sequence[float] | None = None
    function: dict[str, Any] | None = None
    forecasts: bool = False
