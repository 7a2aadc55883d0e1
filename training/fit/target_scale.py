"""The scale on which one of scikit-learn's models learns a quantity."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...portable import portable
from .learner import Matrix

# Of the inputs to refit with: what validation found.
SHIFT = "shift"


def weighted_median(values: Matrix, weights: Matrix | None) -> float:
    # NumPy's takes weights only from 2.0 on, and a declared environment may have an older one.
    order = np.argsort(values)
    below = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])


def is_amount(quantities: Matrix) -> bool:
    """Never negative, as counts and money are. Their effects tend to multiply."""
    return bool(quantities.min() >= 0 < quantities.max())


def scale_for(quantities: Matrix, inputs: Mapping[str, Any]) -> Any:
    """A `portable.output_layer.Scale`."""
    scale = portable("output_layer").Scale(shift=inputs.get(SHIFT, 0))
    if not (inputs.get("log_target") and is_amount(quantities)):
        return scale
    # Enough to keep zeros, and amounts near zero, from outweighing the rest.
    offset = float(np.median(quantities[quantities > 0])) * (0.1 + np.mean(quantities == 0))
    return replace(scale, offset=offset, top=float(np.log(quantities.max() + offset)))


def shift_for(scale: Any, truth: Matrix, outputs: Matrix, weights: Matrix | None, *, median: bool) -> float:
    """What turns a mean on that scale into the quantity's median, or into its mean.

    It leaves out any error that all the rows share. In time order that is drift, which a refit takes up.
    """
    residuals = scale.forward(truth) - outputs
    shared = np.average(residuals, weights=weights)
    if median:
        return weighted_median(residuals - shared, weights)
    if scale.offset is None:
        return 0
    answered = np.exp(np.minimum(outputs + shared, scale.top))
    return float(
        np.log(np.average(truth + scale.offset, weights=weights) / np.average(answered, weights=weights))
    )
