"""What preparing a panel adds to preparing a table."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..common.files import FUTURE_FILE
from ..dataset.column_roles import Forecast, SplitChoice
from ..portable.cells.reading import CellError
from ..portable.cells.schema import Schema
from ..portable.cells.spelling import spelling
from ..portable.forecast.columns import FORECASTING, SeriesColumns, prepared
from ..portable.forecast.frequency import Frequency
from ..portable.forecast.panel import VALUE
from ..reader.table import Table, frame_of
from ..series.frequency_detection import detect_frequency
from ..series.holdout import SeriesHoldout
from ..series.survey import Series, missing_known
from .split_choice import Survey


def series_in(table: Table, target: str, wanted: Forecast) -> Series:
    names = [*wanted.ids, wanted.time, *wanted.known, target]
    for name, kinds in ((wanted.time, ("date", "number")), (target, ("number",))):
        if (column := table.columns[name]).unsettled or column.type not in kinds:
            raise column.unsettled or InputError(
                f"A forecast needs {' or '.join(f'{each}s' for each in kinds)} in {name!r}.",
                "`retrainer inspect` shows its values. See data.types and data.na_values.",
            )
    cells = frame_of(table.batches(names))
    cells = prepared(cells[(cells[wanted.time] != "") | (cells[target] != "")].reset_index(drop=True))
    verbatim = [name for name in names if table.columns[name].verbatim]
    schema = Schema(types={name: table.columns[name].type for name in names}, verbatim=verbatim)
    texts = {name: cells[name].unique() for name in wanted.ids if schema.types[name] == "text"}
    codes = [name for name, each in texts.items() if len({*map(spelling, each)}) < len(each)]
    draft = SeriesColumns(
        schema, target, wanted.time, wanted.ids, wanted.known, wanted.horizon, Frequency("number"), codes
    )
    times = draft.numbers(cells, wanted.time, wanted.time)
    try:
        series = pd.factorize(draft.names(cells, {name: name for name in wanted.ids}))[0]
    except CellError as error:
        raise InputError(str(error)) from None
    dated, there = schema.types[wanted.time] == "date", ~np.isnan(times)
    frequency = detect_frequency(wanted.time, series[there], times[there], dated=dated)
    if wanted.season:
        frequency = replace(frequency, season=wanted.season, cycle=0)
    found = Series.of(replace(draft, frequency=frequency), cells)
    if np.isnan(found.panel.ended).all():
        raise InputError(f"No row has a value of {target!r}.", "Check data.target.")
    return found


class SeriesParts:
    def __init__(self, table: Table, target: str, forecast: Forecast) -> None:
        self._series = series_in(table, target, forecast)
        self._holdout = SeriesHoldout(self._series)
        self.times = self._holdout.times

    def survey(self) -> Survey:
        return Survey(SplitChoice(self._series.columns.time, self._holdout.cutoff()))

    def completing(self, found: dict[str, Any], output: Path) -> dict[str, Any]:
        """What `TargetAnalysis` has found, with what is known of the series. Writes their future rows."""
        series, columns = self._series, self._series.columns
        series.cells[series.rows[VALUE].isna()].to_csv(output / FUTURE_FILE, index=False, lineterminator="\n")
        frequency = columns.frequency
        facts = {"count": len(series.panel), "step": frequency.span(1), "season": frequency.season}
        return found | {
            "schema": found["schema"] | {FORECASTING: series.stored},
            "findings": dict(missing_known(series, self._holdout.active)),
            "series": facts | {"horizon": frequency.span(columns.horizon)},
        }
