"""Asks a model of series, for the gate and for a file. Any model's `forecast` takes the same rows."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of, read_as_text
from ..common.errors import InputError
from ..common.files import SAMPLE_FILE, SERIES_FILE, UNSEEN_FILE
from ..common.job import write_json
from ..portable.cells.canonical import matched
from ..portable.cells.frames import AS_TRAINED
from .intervals import LOWER, UPPER
from .predictions import BASELINE, PREDICTION, SCALE

ANSWERS = [PREDICTION, LOWER, UPPER]
_PLOTTED, _PLOTTED_ROWS = 2, 400


def forecast_of(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """For the rows that are asked for, by their places: the answers, and what they are judged by."""
    rows.attrs[AS_TRAINED] = True
    try:
        found: pd.DataFrame = model.forecast(rows)
    except ValueError as error:
        # The model has its own copy of this class.
        if type(error).__name__ != "CellError":
            raise
        raise InputError(str(error)) from None
    return found


def forecast_holdout(
    model: Any, history: Path, holdout: Path, output: Path, most: int | None
) -> pd.DataFrame:
    """Each horizon of the holdout is forecast from the actual values before it.

    With `most`, only about that many series are. Also writes what a rollout and the report need.
    """
    columns, held = model.columns, read_as_text(holdout)
    names = matched([*model.feature_names_in_, columns.target], list(held.columns))
    if missing := [name for name in (*model.feature_names_in_, columns.target) if name not in names]:
        raise InputError(f"The model needs columns that the data lacks: {missing}.")
    held, ids, target = (
        held[list(names.values())],
        [names[each] for each in columns.ids],
        names[columns.target],
    )
    known = pd.concat([read_as_text(history).reindex(columns=held.columns, fill_value=""), held])
    series = held.groupby(ids, sort=False).ngroup() if ids else pd.Series(0, held.index)
    asked = held[series % max(1, (series.max() + 1) // (most or len(held))) == 0]
    found = forecast_of(model, pd.concat([known, asked.assign(**{target: ""})], ignore_index=True))
    found = found.set_axis(asked.index).reindex(held.index)
    write_json(output / UNSEEN_FILE, (found.pop("unseen") == 1).tolist())
    shown = found.assign(truth=numbers_of(held[target]), time=held[names[columns.time]])
    plotted = {
        title: _plotted(known, held[series == each], shown[series == each], ids, names[columns.time], target)
        for title, each in _worth_a_look(shown, series, held[ids], columns).items()
    }
    write_json(output / SERIES_FILE, plotted)
    sample = json.loads(model.example.to_json(orient="split", index=False, double_precision=15))
    expected = forecast_of(model, model.example.copy())[[PREDICTION]].astype(str).to_dict("records")
    write_json(
        output / SAMPLE_FILE, {"columns": sample["columns"], "rows": sample["data"], "expected": expected}
    )
    return found


def _worth_a_look(
    shown: pd.DataFrame, series: pd.Series[int], ids: pd.DataFrame, columns: Any
) -> dict[str, int]:
    errors = abs(shown[PREDICTION] - shown["truth"]) / shown[SCALE].where(shown[SCALE] > 0)
    largest = abs(shown["truth"]).groupby(series).sum().nlargest(_PLOTTED).index
    worst = errors.groupby(series).mean().drop(largest).dropna().nlargest(_PLOTTED).index
    return {
        f"{columns.describe(ids[series == each].iloc[0].to_dict())}{why if len(ids.columns) else ''}": each
        for why, chosen in ((", among the largest", largest), (", among the worst by MASE", worst))
        for each in chosen
    }


def _plotted(
    known: pd.DataFrame, held: pd.DataFrame, shown: pd.DataFrame, ids: list[str], time: str, target: str
) -> dict[str, Any]:
    def in_order(rows: pd.DataFrame, by: str) -> pd.DataFrame:
        numbers = numbers_of(rows[by])
        return rows.iloc[np.argsort(rows[by].to_numpy() if np.isnan(numbers).any() else numbers)]

    own = in_order(known[(known[ids] == held[ids].iloc[0]).all(axis="columns")], time)
    own = own.tail(max(min(_PLOTTED_ROWS, 6 * len(held)), 2 * len(held), 60))
    ahead = in_order(shown, "time").dropna(subset=ANSWERS)
    return {
        "times": own[time].tolist(),
        "actual": numbers_of(own[target]).tolist(),
        "forecast_times": ahead["time"].tolist(),
        **{name: ahead[name].tolist() for name in (*ANSWERS, BASELINE)},
    }
