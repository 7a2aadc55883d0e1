"""Answers one request. Both workspaces call this, so a client sees the same from each."""

from __future__ import annotations

import json
import math
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..common.cells import BOOLEANS, canonical, is_boolean, tidied
from ..common.errors import InputError, listed
from ..scoring.predictions import PREDICTION
from ..scoring.scorer import Scorer
from .ipc import error_response
from .request_log import RequestLog
from .request_parsing import Body, body_of


def handle_request(
    scorer: Scorer, raw: bytes, content_type: str, log: RequestLog | None = None
) -> tuple[int, bytes]:
    """A status and JSON. It never raises."""
    try:
        body = body_of(raw, content_type.partition(";")[0].strip().lower())
        rows = _typed(scorer, body)
        with warnings.catch_warnings():
            # A file's reader notes such a cell and goes on. A client would never see the note.
            warnings.filterwarnings("error", "Column .* should hold")
            table = scorer.table(rows, probabilities=body.probabilities)
        columns = {str(name): [*map(_plain, table[name].tolist())] for name in table.columns}
        answers = columns[PREDICTION]
        if body.index is not None:
            columns = {"index": body.index, **columns}
        if body.probabilities or body.index is not None:
            answers = [dict(zip(columns, row)) for row in zip(*columns.values())]
        content = json.dumps(answers if body.bare else {"predictions": answers}, default=str).encode()
        if log and body.log:
            log.add(body.rows, rows, table)
        return 200, content
    except InputError as error:
        return 400, error_response(400, str(error))
    except UserWarning as warning:
        return 400, error_response(400, str(warning).replace("count as blank", "cannot be read")[:500])
    except Exception as error:
        traceback.print_exc()
        # As MLflow does: a model that loaded and passed its check most often fails on what it was sent.
        return 400, error_response(400, f"The model could not score these rows: {str(error)[:500]}")


def _typed(scorer: Scorer, body: Body) -> pd.DataFrame:
    """The model's columns, as it would have had them from a file."""
    if not len(rows := body.rows):
        raise InputError("The body holds no rows.")
    names = [str(name) for name in rows.columns]
    if isinstance(rows.columns, pd.RangeIndex) and len(names) == len(scorer.columns):
        names = scorer.columns
    found = scorer.find(names)
    if twice := [name for name in found if names.count(name) > 1]:
        raise InputError(f"These columns are given more than once: {listed(twice)}.")
    if absent := [name for name in found if name in body.patchy]:
        raise InputError(
            f"Some rows lack columns that the model needs: {listed(absent)}.", "Send null for a blank."
        )
    typed = {}
    for name, given in zip(scorer.columns, found):
        cells = rows.iloc[:, names.index(given)]
        if name in scorer.text or name in scorer.verbatim:
            typed[name] = _converted(cells, given, _text)
        elif name in scorer.booleans:
            typed[name] = _converted(cells, given, partial(_boolean, given)).tolist()
        else:
            plain = cells.dtype.kind in "iufb"
            typed[name] = cells.to_numpy() if plain else _converted(cells, given, _quantity).tolist()
    return pd.DataFrame(typed)


def _converted(cells: pd.Series[Any], name: str, convert: Callable[[Any], Any]) -> Any:
    if pd.api.types.infer_dtype(cells) == "string":
        # Each distinct value once. A blank has the code -1.
        codes, distinct = pd.factorize(cells)
        return np.array([*map(convert, distinct), math.nan], dtype=object)[codes]
    if any(isinstance(cell, (list, dict, np.ndarray)) for cell in cells):
        raise InputError(f"Column {name!r} holds a list or an object where a value belongs.")
    return np.array([*map(convert, cells)], dtype=object)


def _boolean(name: str, cell: Any) -> Any:
    if not (word := canonical(str(_text(cell)))):
        return math.nan
    if word not in BOOLEANS:
        raise InputError(f"Column {name!r} should hold true or false, so {str(cell)[:40]!r} cannot be read.")
    return BOOLEANS[word] == "True"


def _text(cell: Any) -> Any:
    if cell is None or cell != cell:
        return math.nan
    if isinstance(cell, float) and cell.is_integer():
        # pandas makes floats of whole numbers that have a blank among them.
        cell = int(cell)
    return (str(cell).lower() if isinstance(cell, bool) else tidied(str(cell))) or math.nan


def _quantity(cell: Any) -> Any:
    """Text that is no plain number is left to the model, which may know 1.234,50."""
    if not isinstance(cell, str):
        return math.nan if cell is None else cell
    if not canonical(cell):
        return math.nan
    if is_boolean(cell):
        return cell.lower() == "true"
    for kind in (int, float):
        try:
            return kind(cell)
        except ValueError:
            continue
    return cell


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
