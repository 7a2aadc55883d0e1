"""The weighted mean of several models' forecasts, and its bounds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .panel import Windows

Member = Callable[[Windows], Any]


@dataclass(frozen=True)
class Blend:
    """Series that are mostly zero get one of their own.

    Attributes:
        weights: By the member's name. They add up to 1.
        below: For each row of the horizon, how many spreads the lower bound lies from the forecast.
        above: The same for the upper bound.
    """

    weights: Mapping[str, float]
    below: Any
    above: Any

    def __call__(self, members: Mapping[str, Member], windows: Windows) -> Any:
        """The forecast and its two bounds, along a third axis."""
        middle = sum(weight * members[name](windows) for name, weight in self.weights.items())
        offsets = np.column_stack([np.zeros(windows.horizon), self.below, self.above])
        found = np.asarray(middle)[..., None] + offsets * windows.spread[:, None, None]
        found[windows.is_sparse, :, 1] = np.minimum(found[windows.is_sparse, :, 1], 0)
        return found
