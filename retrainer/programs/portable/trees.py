"""Trained XGBoost trees, in its own stable format. They score on the CPU, wherever they were grown."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np


class Trees:
    def __init__(self, saved: bytes, classes: int) -> None:
        self.saved, self.classes = saved, classes

    @cached_property
    def booster(self) -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(self.saved))

    def outputs(self, features: Any) -> Any:
        rows = np.ascontiguousarray(features, dtype=np.float32)
        return as_outputs(self.booster.inplace_predict(rows, predict_type="margin"), self.classes)

    def __getstate__(self) -> dict[str, Any]:
        return {"saved": self.saved, "classes": self.classes}


def as_outputs(margins: Any, classes: int) -> Any:
    """For two classes XGBoost gives one margin, that of the second."""
    return (
        np.column_stack([np.zeros_like(margins), margins])
        if classes == 2
        else margins.reshape(-1, classes or 1)
    )
