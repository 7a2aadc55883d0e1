"""Fits the boosted trees on windows that are drawn from all series, the recent ones more often."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from ...portable import portable
from ...portable.forecast.panel import Panel

_MOST_ROWS, _LEAST_ROWS, _LEADS = 60_000, 100, 6
_CELLS_AT_ONCE = 1_000_000
# In spreads. A spike must not set the direction of a whole leaf.
_LARGEST_ERROR = 20


def fit_trees(panel: Panel, ends: Any, width: int, horizon: int, seed: int) -> Any:
    """It sees no value after each series' step in `ends`. None if that leaves too few rows."""
    random, each, frequency = np.random.default_rng(seed), min(horizon, _LEADS), panel.frequency
    room = np.nan_to_num(ends - panel.began).clip(0).astype(int)
    series = np.arange(len(panel)).repeat(room)
    ages = np.arange(len(series)) - (np.cumsum(room) - room)[series]
    memory = max(2 * frequency.season, frequency.cycle, 2 * horizon)
    drawn = np.argsort(random.exponential(size=len(ages)) * (1 + ages / memory))[: _MOST_ROWS // each]
    tables, errors, trees = [], [], portable("forecast.trees")
    for part in np.array_split(drawn, 1 + len(drawn) * width // _CELLS_AT_ONCE) if len(drawn) else ():
        own, origins = series[part], (ends[series[part]] - 1 - ages[part]).astype(np.int64)
        windows = panel.windows(own, origins, width, horizon)
        leads = np.argsort(random.random((len(part), horizon)), axis=1)[:, :each]
        table, plain = trees.features_of(windows, leads)
        steps = origins[:, None] + 1 + leads
        error = (panel.values(own[:, None], steps) - plain) / windows.spread[:, None]
        usable = (np.isfinite(error) & (steps <= ends[own, None]) & (windows.scale[:, None] > 0)).ravel()
        tables.append(table[usable])
        errors.append(error.ravel()[usable].clip(-_LARGEST_ERROR, _LARGEST_ERROR))
    if (rows := sum(map(len, errors))) < _LEAST_ROWS:
        return None
    table = np.concatenate(tables)
    used = np.flatnonzero(~np.isnan(table).all(axis=0))
    regressor = HistGradientBoostingRegressor(
        loss="absolute_error",
        max_iter=int(np.clip(rows // 30, 50, 200)),
        max_leaf_nodes=15,
        min_samples_leaf=int(np.clip(rows // 300, 20, 100)),
        max_features=0.5,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    return trees.Trees(regressor.fit(table[:, used], np.concatenate(errors)), used)
