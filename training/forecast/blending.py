"""Weights the members of a forecast, and sizes its bounds, by their errors on the newest training rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ...portable import portable
from ...portable.forecast.blend import Member
from ...portable.forecast.panel import Panel, Windows, mean_of

_WINDOWS, _MOST_HORIZONS, _LEAST_ERRORS = 256, 12, 20
# What it costs to leave the prior weights. One period says little of which member the next will favour.
_PULL = 0.1
_LEAST_WEIGHT = 0.05


def validation_length(panel: Panel, horizon: int) -> int:
    """The fewer the series, the more of each is needed."""
    history = int(np.nanmedian(panel.ended - panel.began + 1))
    wanted = horizon * min(_MOST_HORIZONS, math.ceil(_WINDOWS / len(panel)))
    return max(1, min(max(horizon, min(wanted, history // 5)), history // 2))


def validation_windows(panel: Panel, length: int, width: int, horizon: int, seed: int) -> tuple[Windows, Any]:
    """Forecasts to make within the last `length` rows of each series, and the values that followed."""
    count = max(1, length - horizon + 1)
    series = np.arange(len(panel)).repeat(count)
    origins = panel.ended[series] - length + np.tile(np.arange(count), len(panel))
    chosen = np.random.default_rng(seed).permutation(np.flatnonzero(panel.scale(series, origins) > 0))
    # More than are needed, since the series that are mostly zero get a blend of their own.
    series, origins = series[chosen[: 4 * _WINDOWS]], origins[chosen[: 4 * _WINDOWS]].astype(np.int64)
    windows = panel.windows(series, origins, width, horizon)
    kept = np.flatnonzero(
        ~np.isnan(windows.past[:, -1]) & (windows.is_sparse | (np.cumsum(~windows.is_sparse) <= _WINDOWS))
    )
    return windows.at(kept), panel.values(series[kept, None], origins[kept, None] + np.arange(1, horizon + 1))


def fit_blend(
    members: Mapping[str, Member], prior: Mapping[str, float], windows: Windows, truth: Any
) -> tuple[Any, Any]:
    """The blend, and its forecasts of these windows."""
    known, names = ~np.isnan(truth), list(prior)
    weights = start = np.array([*prior.values()]) / sum(prior.values())
    answers = np.stack([members[name](windows) if len(windows) else truth for name in names], axis=-1)
    if known.sum() >= _LEAST_ERRORS:
        scaled = ((answers - truth[..., None]) / windows.scale[:, None, None])[known]
        unit = abs(scaled @ start).mean() + 1e-12
        weights = minimize(
            lambda each: abs(scaled @ each).mean() / unit + _PULL * ((each - start) ** 2).sum(),
            start,
            method="SLSQP",
            bounds=[(0, 1)] * len(names),
            constraints={"type": "eq", "fun": lambda each: each.sum() - 1},
            options={"eps": 1e-3},
        ).x
        weights = np.where(weights < _LEAST_WEIGHT, 0, weights)
        weights /= weights.sum()
    chosen = {name: float(each) for name, each in zip(names, weights, strict=True) if each}
    errors = (truth - answers @ weights) / windows.spread[:, None]
    bounds = _bounds(errors, is_sparse=bool(windows.is_sparse.any()))
    return portable("forecast.blend").Blend(chosen, *bounds), answers @ weights


def _bounds(errors: Any, *, is_sparse: bool) -> tuple[Any, Any]:
    """Conformal, growing with a power of the lead, and symmetric: the next period may drift the other way."""
    leads, known = np.arange(1.0, errors.shape[1] + 1), ~np.isnan(errors)
    if known.sum() < _LEAST_ERRORS:
        # As for a random walk with normal steps.
        return -1.6 * np.sqrt(leads), 1.6 * np.sqrt(leads)
    sizes = mean_of(np.minimum(abs(errors), np.nanquantile(abs(errors), 0.95)), axis=0)
    measured = sizes > 0
    power = np.polyfit(np.log(leads[measured]), np.log(sizes[measured]), 1)[0] if measured.sum() > 1 else 0
    growth = leads ** np.clip(power, 0, 1)
    errors = (errors / growth)[known]
    if is_sparse:
        # The lower bound is zero, so all that the bounds miss lies above them.
        return 0 * growth, max(np.quantile(errors, 0.8, method="weibull"), 0) * growth
    size = np.quantile(abs(errors), 0.8, method="weibull")
    return -size * growth, size * growth
