"""The column of `data.weight`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError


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
