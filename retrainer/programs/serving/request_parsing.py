"""Reads a request's body: Azure ML's, or one of those that MLflow's scoring server takes."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pandas as pd

from ..common.errors import InputError, listed

AZURE_KEY = "input_data"
MAX_DEPTH, MAX_COLUMNS = 50, 25_000
# Cells that the table would have and the body does not spell out, as when each record has other keys.
MAX_IMPLIED_CELLS, MAX_IMPLIED_CHARACTERS = 1_000_000, 10_000_000
MAX_EXPLAINED_CELLS = 5000
_TOO_DEEP = f"The body is not valid JSON within the limit of {MAX_DEPTH} levels of nesting."
_KEYS = (AZURE_KEY, "dataframe_split", "dataframe_records", "instances", "inputs")
_PARAMS = ("probabilities", "explain", "interval", "index", "log")
_EXAMPLE = 'Send {"input_data": {"columns": [...], "data": [[...]]}}.'


@dataclass(frozen=True)
class Body:
    rows: pd.DataFrame
    # Azure ML answers with a bare list, and MLflow with one under `predictions`.
    bare: bool = False
    probabilities: bool = False
    # The columns that some records have and others lack.
    patchy: frozenset[str] = frozenset()
    # False for a test request, which the prediction log leaves out.
    log: bool = True
    # The request's own name for each row, if the answer is to repeat it.
    index: list[Any] | None = None
    explain: bool = False
    interval: bool = False


def body_of(raw: bytes, media_type: str, images: Sequence[str] = ()) -> Body:
    """A model that has a column of `images` also takes one picture as the whole body."""
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if images and (text is None or media_type.startswith("image/")):
        return Body(_table([[raw]], [images[0]]))
    if text is None:
        raise InputError("The body is not UTF-8.")
    if media_type == "text/csv":
        return Body(_from_csv(text))
    try:
        document = json.loads(text)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.", _EXAMPLE) from None
    _check_depth(document)
    keys = [key for key in _KEYS if isinstance(document, dict) and key in document]
    if len(keys) != 1:
        raise InputError(f"The body must be an object with exactly one of {listed(_KEYS)}.", _EXAMPLE)
    params = document.get("params") or {}
    if not isinstance(params, dict) or not all(
        name in _PARAMS and value in (True, False) for name, value in params.items()
    ):
        raise InputError(f"params may hold only {listed(_PARAMS)}, as true or false.")
    try:
        rows = _rows(keys[0], document[keys[0]])
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{keys[0]} is not a table: {str(error)[:300]}", _EXAMPLE) from None
    probabilities, log = bool(params.get("probabilities")), bool(params.get("log", True))
    given = document[keys[0]]
    index = (
        given.get("index") if params.get("index") and isinstance(given, dict) and "data" in given else None
    )
    if params.get("index") and not isinstance(index, list):
        raise InputError("params asks for the index, but the table has none.", 'Send "index" beside "data".')
    explain, interval = bool(params.get("explain")), bool(params.get("interval"))
    if explain and rows.size > MAX_EXPLAINED_CELLS:
        raise InputError(
            f"The table has {rows.size:,} cells, and one request can explain {MAX_EXPLAINED_CELLS:,}.",
            "Send fewer rows, or use `retrainer predict --explain`.",
        )
    return Body(rows, keys[0] == AZURE_KEY, probabilities, _patchy(given), log, index, explain, interval)


def _check_depth(document: Any) -> None:
    level = [document] if isinstance(document, (list, dict)) else []
    for _ in range(MAX_DEPTH):
        inner = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [each for each in inner if isinstance(each, (list, dict))]):
            return
    raise InputError(_TOO_DEEP)


def _patchy(given: Any) -> frozenset[str]:
    shapes = {frozenset(row) for row in given if isinstance(row, dict)} if isinstance(given, list) else ()
    return frozenset.union(*shapes) - frozenset.intersection(*shapes) if shapes else frozenset()


def _rows(key: str, given: Any) -> pd.DataFrame:
    if key == "dataframe_split" or (key == AZURE_KEY and isinstance(given, dict) and "data" in given):
        return _from_split(given)
    if isinstance(given, list) and all(isinstance(row, dict) for row in given):
        names = list(dict.fromkeys(chain.from_iterable(given)))
        _check_extent(len(given), len(names), sum(map(len, given)))
        return _table([[row.get(name) for name in names] for row in given], names)
    if key == "dataframe_records" or not isinstance(given, (list, dict)):
        raise ValueError("it must be a list of records")
    if isinstance(given, list):
        return _table([row if isinstance(row, list) else [row] for row in given], None)
    # By column. A single value stands for every row.
    lengths = [len(each) for each in given.values() if isinstance(each, list)]
    if len(set(lengths)) > 1:
        raise ValueError("its columns differ in length")
    _check_extent(count := max(lengths, default=1), len(given), sum(lengths) + len(given))
    repeated = sum(len(str(each)) for each in given.values() if not isinstance(each, list))
    if (count - 1) * repeated > MAX_IMPLIED_CHARACTERS:
        raise ValueError(f"its single values would fill over {MAX_IMPLIED_CHARACTERS:,} characters")
    columns = [each if isinstance(each, list) else [each] * count for each in given.values()]
    return _table([*map(list, zip(*columns))], list(given))


def _from_split(given: Any) -> pd.DataFrame:
    if not isinstance(given, dict) or "data" not in given or given.keys() - {"columns", "data", "index"}:
        raise ValueError("it must have data, and may have only columns and index beside that")
    rows, names = given["data"], given.get("columns")
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise ValueError("data must be a list of rows, and each row a list")
    if not (
        names is None or (isinstance(names, list) and not any(isinstance(n, (list, dict)) for n in names))
    ):
        raise ValueError("columns must be a list of names")
    if given.get("index") is not None and len(given["index"]) != len(rows):
        raise ValueError("index and data differ in length")
    return _table(rows, names)


def _from_csv(text: str) -> pd.DataFrame:
    # A cell may be a picture. The whole body has a limit of its own.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))
        return _table(rows, names)
    except (csv.Error, ValueError) as error:
        raise InputError(f"The body is not CSV with a header: {error}.") from None


def _table(rows: list[list[Any]], names: list[Any] | None) -> pd.DataFrame:
    """Each cell stays as it was sent. NumPy would pad every text to the longest, and make 1 of true."""
    width = len(names) if names is not None else len(rows[0]) if rows else 0
    _check_extent(len(rows), width, len(rows) * width)
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise ValueError(f"row {number} has {len(row)} values for {width} columns")
    # A Series keeps a list as one cell.
    cells = pd.Series([*chain.from_iterable(rows)], dtype=object).to_numpy()
    return pd.DataFrame(cells.reshape(len(rows), width), columns=names, dtype=object)


def _check_extent(rows: int, columns: int, sent: int) -> None:
    """`sent` is how many of the table's cells the body spells out."""
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > sent + MAX_IMPLIED_CELLS:
        raise InputError(
            f"The table has {rows:,} rows and {columns:,} columns, but only {sent:,} values were sent. "
            f"The limit is {MAX_IMPLIED_CELLS:,} cells that are left out.",
            "Give every row the same columns.",
        )
