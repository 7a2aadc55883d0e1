"""What every trainer's model gains before it is saved: plausible answers, which suit the metric."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...metrics.table import BALANCE, THRESHOLD
from ...portable import portable
from .training import Fitted, Training


def finished(fitted: Fitted, training: Training) -> Any:
    """A threshold or a balance is the mean of those that the folds chose."""
    model, rows, layer = fitted.model, training.rows, portable("output_layer")
    model[0].ranges_ = rows.ranges()
    name, last = model.steps[-1]
    if rows.task == "regression":
        last = (
            layer.Quantities(last, layer.Scale(bounds=rows.bounds))
            if np.isfinite(rows.bounds).any()
            else last
        )
    elif THRESHOLD in fitted.scores:
        last = layer.Decisions(last, training.positive, fitted.scores[THRESHOLD])
    elif BALANCE in fitted.scores:
        shares = np.bincount(rows.targets[1], rows.weights)
        last = layer.Decisions(last, shares=shares / shares.sum(), balance=fitted.scores[BALANCE])
    model.steps[-1] = name, last
    return model
