"""Models that are fitted to each series by itself, at the time of the forecast."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from .panel import Windows

# Exponential smoothing has a state for each row of a season, which is too many beyond this.
_LONGEST_SMOOTHED_SEASON = 24


def seasonal_naive(windows: Windows) -> Any:
    return windows.seasonal_naive


def theta(windows: Windows) -> Any:
    from statsforecast.models import Theta

    return _each(windows, lambda season: Theta(season))


def exponential_smoothing(windows: Windows) -> Any:
    """With a damped trend. Searching all its forms takes seven times as long, and does no better."""
    from statsforecast.models import AutoETS

    def model(season: int) -> Any:
        is_seasonal = 1 < season <= _LONGEST_SMOOTHED_SEASON
        return AutoETS(season if is_seasonal else 1, "AAA" if is_seasonal else "AAN", damped=True)

    return _each(windows, model)


def _each(windows: Windows, model_for: Any) -> Any:
    """A series that is too short or too flat for the model keeps its seasonal naive forecast."""
    found, season = windows.seasonal_naive.copy(), windows.frequency.season
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for row, past in enumerate(windows.past[:, -max(10 * season, 100) :]):
            values = past[~np.isnan(past)]
            # statsforecast raises a bare Exception when no model can be fitted.
            with suppress(Exception):
                model = model_for(season if len(values) > 2 * season else 1)
                found[row] = model.forecast(values, windows.horizon)["mean"]
    return np.where(np.isfinite(found), found, windows.seasonal_naive)
