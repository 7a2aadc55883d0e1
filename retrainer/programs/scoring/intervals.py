"""80% bounds for a quantity: split conformal prediction, within bands of the prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

LOWER, UPPER = "lower", "upper"
_TAILS = (0.1, 0.9)
_LEAST_ROWS, _ROWS_IN_A_BAND, _MOST_BANDS = 20, 150, 10


def calibrate(truth: Any, predicted: Any, *, in_time_order: bool = False) -> dict[str, list[float]]:
    """From rows that the model has not seen. Empty if they are too few.

    In time order the bounds are symmetric, since the next period may drift the other way.
    """
    rows = np.flatnonzero(np.isfinite(predicted))
    if len(rows) < _LEAST_ROWS:
        return {}
    count = int(np.clip(len(rows) // _ROWS_IN_A_BAND, 1, _MOST_BANDS))
    bands = np.array_split(rows[np.argsort(predicted[rows], kind="stable")], count)
    errors = [truth[each] - predicted[each] for each in bands]
    errors = [np.concatenate([each, -each]) for each in errors] if in_time_order else errors
    # With these plotting positions, the expected coverage is right on few rows too.
    below, above = np.transpose([np.quantile(each, _TAILS, method="weibull") for each in errors])
    return {
        "predictions": [float(np.median(predicted[each])) for each in bands],
        "below": np.minimum(below, 0).tolist(),
        "above": np.maximum(above, 0).tolist(),
        "least": [0.0] if truth.min() >= 0 else [],
    }


def bounds(calibration: Mapping[str, Sequence[float]], predicted: Any) -> dict[str, Any]:
    lower, upper = (
        predicted + np.interp(predicted, calibration["predictions"], calibration[side])
        for side in ("below", "above")
    )
    for least in calibration["least"]:
        lower = np.maximum(lower, np.minimum(least, predicted))
    return {LOWER: lower, UPPER: upper}
