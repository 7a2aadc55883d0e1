"""Puts a forecaster together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...metrics.weighted_rows import WeightedRows
from ...portable import portable
from ...portable.forecast.blend import Member
from ...portable.forecast.columns import SeriesColumns
from ...portable.forecast.panel import SERIES, TICK, VALUE, Panel
from ..catalog.hyperparameters import AUTO, NAIVE
from .blending import fit_blend, validation_length, validation_windows
from .trees import fit_trees

TREES, CHRONOS = "gradient_boosting", "chronos"
# For the usual series, and for those that are mostly zero, of which a smoothed mean is seldom the median.
_PRIORS = ({TREES: 4, "theta": 1, "exponential_smoothing": 1, NAIVE: 0.01}, {TREES: 1, NAIVE: 0.01})
# Weighting it by validation does no better, and nor does giving it the series that are mostly zero.
_SHARE_OF_CHRONOS = 0.5
_WIDEST, _CATEGORIES, _EXAMPLES = 1100, 250, 5


def fit_forecaster(
    columns: SeriesColumns, cells: pd.DataFrame, model: str, seed: int, chronos: Member | None = None
) -> tuple[Any, dict[str, float]]:
    """The model, and its scores on the validation rows. `columns` must be of the model's copy of the code."""
    columns = columns.with_categories(cells, _CATEGORIES)
    rows, frequency, horizon = columns.read(cells), columns.frequency, columns.horizon
    panel = portable("forecast.panel").Panel(rows, frequency)
    width = max(
        3 * frequency.season, min(_WIDEST, max(20 * frequency.season, 3 * frequency.cycle, 4 * horizon, 64))
    )
    width = min(
        width,
        max(3 * frequency.season, frequency.cycle + 1, 2 * int(np.nanmax(panel.ended - panel.began)), 64),
    )

    statistical = portable("forecast.statistical")
    members = {name: getattr(statistical, name) for name in _PRIORS[0] if name != TREES}
    length = validation_length(panel, horizon)
    if model in (AUTO, CHRONOS, TREES) and (
        trees := fit_trees(panel, panel.ended - length, width, horizon, seed)
    ):
        members[TREES] = trees
    windows, truth = validation_windows(panel, length, width, horizon, seed)
    blends, answers = [], np.empty(truth.shape)
    for prior, own in zip(_PRIORS, (~windows.is_sparse, windows.is_sparse), strict=True):
        asked = {model: 1.0} if model in members else {n: each for n, each in prior.items() if n in members}
        blend, answers[own] = fit_blend(members, asked, windows.at(own), truth[own])
        blends.append(blend)
    if any(TREES in each.weights for each in blends):
        members[TREES] = fit_trees(panel, panel.ended, width, horizon, seed)
    if chronos and model in (AUTO, CHRONOS):
        members[CHRONOS] = chronos
        if model == CHRONOS:
            blends = [replace(each, weights={CHRONOS: 1.0}) for each in blends]
        else:
            others = {name: each * (1 - _SHARE_OF_CHRONOS) for name, each in blends[0].weights.items()}
            blends[0] = replace(blends[0], weights=others | {CHRONOS: _SHARE_OF_CHRONOS})

    age = panel.ended[panel.places_of(rows)] - rows[TICK] // frequency.length
    forecaster = portable("forecast.forecaster").Forecaster(
        columns=columns,
        members={name: members[name] for each in blends for name in each.weights},
        blends=tuple(blends),
        history=rows[age < width].astype({SERIES: "category"}).reset_index(drop=True),
        width=width,
        newcomer=np.quantile(rows[VALUE][age < horizon], [0.5, 0.1, 0.9]),
        required=[place for place in range(len(columns.known)) if rows[place].notna().all()],
        never_negative=bool((rows[VALUE] < 0).mean() < 0.05),
        example=_example(columns, panel, cells[age == 0], rows[age == 0]),
    )
    known, scales = ~np.isnan(truth), np.broadcast_to(windows.scale[:, None], truth.shape)
    scores = WeightedRows(truth[known], answers[known], scales=scales[known]).all_scores(["mase", "wape"])
    return forecaster, scores if known.any() else {}


def _example(columns: SeriesColumns, panel: Panel, last: pd.DataFrame, read: pd.DataFrame) -> pd.DataFrame:
    """The row after the `last` of a few series, with the same known values."""
    rows, frequency = last[[*columns.key, *columns.known]].head(_EXAMPLES), panel.frequency
    times = frequency.times(read[TICK].head(_EXAMPLES).to_numpy() + frequency.length)
    rows = rows.assign(**{columns.time: [frequency.spelled(each) for each in times]})
    numbers = {
        name: pd.to_numeric(rows[name]) for name in map(str, rows) if columns.schema.types[name] == "number"
    }
    return rows.assign(**numbers).reset_index(drop=True)
