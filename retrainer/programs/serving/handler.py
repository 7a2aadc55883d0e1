"""Answers one request. Both workspaces call this, so a client sees the same from each."""

from __future__ import annotations

import json
import math
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from ..portable.cells.frames import with_fields
from ..portable.cells.reading import CellError
from ..scoring.forecasts import ANSWERS, forecast_of
from ..scoring.predictions import PREDICTION, is_answer
from ..scoring.scorer import Scorer
from .ipc import error_response
from .request_log import RequestLog
from .request_parsing import Body, body_of


def handle_request(
    scorer: Scorer, raw: bytes, content_type: str, log: RequestLog | None = None
) -> tuple[int, bytes]:
    """A status and JSON. It never raises."""
    try:
        body = body_of(raw, content_type.partition(";")[0].strip().lower(), scorer.images)
        rows = _typed_rows(scorer, body)
        with warnings.catch_warnings():
            # A file's reader notes such a cell and goes on. A client would never see the note.
            warnings.filterwarnings("error", "Column .* should hold")
            if scorer.forecaster:
                body, rows, logged = _forecast(scorer, body, rows)
                table = logged[ANSWERS]
            else:
                table = scorer.table(rows, probabilities=body.probabilities, extras=True)
            table = scorer.additions(rows, table, explain=body.explain, interval=body.interval)
        columns = {str(name): [*map(_plain, table[name].tolist())] for name in table.columns}
        answers, extras = columns[PREDICTION], {n: each for n, each in columns.items() if not is_answer(n)}
        table = table.drop(columns=list(extras)) if extras else table
        if body.index is not None:
            columns = {"index": body.index, **{n: each for n, each in columns.items() if n != "index"}}
        if body.probabilities or body.explain or body.interval or body.index is not None:
            answers, extras = [dict(zip(columns, row)) for row in zip(*columns.values())], {}
        document = {"predictions": answers, **({"outputs": extras} if extras else {})}
        content = json.dumps(answers if body.bare else document, default=str).encode()
        if log and body.log:
            log.add(body.rows, rows, logged if scorer.forecaster else table)
        return 200, content
    except (InputError, CellError) as error:
        return 400, error_response(400, str(error))
    except UserWarning as warning:
        return 400, error_response(400, str(warning).replace("count as blank", "cannot be read")[:500])
    except Exception as error:
        traceback.print_exc()
        # As MLflow does: a model that loaded and passed its check most often fails on what it was sent.
        return 400, error_response(400, f"The model could not score these rows: {str(error)[:500]}")


def _forecast(scorer: Scorer, body: Body, rows: pd.DataFrame) -> tuple[Body, pd.DataFrame, pd.DataFrame]:
    """The request and its rows without those that are history, and the forecast of the others."""
    found = forecast_of(scorer.forecaster, rows)
    asked = rows[scorer.columns].iloc[found.index]
    index = body.index and [body.index[place] for place in found.index]
    return replace(body, rows=asked, index=index), asked, found.drop(columns="unseen")


def _typed_rows(scorer: Scorer, body: Body) -> pd.DataFrame:
    """The model's columns."""
    if not len(body.rows):
        raise InputError("The body holds no rows.")
    rows = with_fields(body.rows, scorer.columns)
    names = [str(name) for name in rows.columns]
    if isinstance(rows.columns, pd.RangeIndex) and len(names) == len(scorer.columns):
        names = scorer.columns
    found = scorer.find(names)
    places, counts = {name: place for place, name in enumerate(names)}, Counter(names)
    if twice := [name for name in found.values() if counts[name] > 1]:
        raise InputError(f"These columns are given more than once: {listed(twice)}.")
    # A forecast's history needs no known column.
    needed = scorer.forecaster.columns.key if scorer.forecaster else scorer.columns
    if absent := [found[name] for name in needed if found[name] in body.patchy]:
        raise InputError(
            f"Some rows lack columns that the model needs: {listed(absent)}.", "Send null for a blank."
        )
    table = rows.to_numpy()
    return pd.DataFrame(
        {name: scorer.typed(name, table[:, places[found[name]]]) for name in found}, copy=False
    )


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
