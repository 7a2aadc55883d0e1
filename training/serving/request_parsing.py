"""Reads a request's body: Azure ML's, or one of those that MLflow's scoring server takes."""

from __future__ import annotations

import csv
import io
import json
from dataclasses import dataclass
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from ..common import mlflow_private
from ..common.errors import InputError, listed

AZURE_KEY = "input_data"
_KEYS = (AZURE_KEY, "dataframe_split", "dataframe_records", "instances", "inputs")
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


def body_of(raw: bytes, media_type: str) -> Body:
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The body is not UTF-8.") from None
    if media_type == "text/csv":
        return Body(_from_csv(text))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}.", _EXAMPLE) from None
    keys = [key for key in _KEYS if isinstance(document, dict) and key in document]
    if len(keys) != 1:
        raise InputError(f"The body must be an object with exactly one of {listed(_KEYS)}.", _EXAMPLE)
    params = document.get("params") or {}
    if not isinstance(params, dict) or not all(
        name in ("probabilities", "log", "index") and value in (True, False) for name, value in params.items()
    ):
        raise InputError('params may hold only "probabilities", "index" and "log", as true or false.')
    try:
        rows = _rows(keys[0], document[keys[0]])
    except (MlflowException, ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
        raise InputError(f"{keys[0]} is not a table: {str(error)[:300]}", _EXAMPLE) from None
    probabilities, log = bool(params.get("probabilities")), bool(params.get("log", True))
    given = document[keys[0]]
    index = (
        given.get("index") if params.get("index") and isinstance(given, dict) and "data" in given else None
    )
    if params.get("index") and not isinstance(index, list):
        raise InputError("params asks for the index, but the table has none.", 'Send "index" beside "data".')
    return Body(rows, keys[0] == AZURE_KEY, probabilities, _patchy(given), log, index)


def _patchy(given: Any) -> frozenset[str]:
    shapes = {frozenset(row) for row in given if isinstance(row, dict)} if isinstance(given, list) else ()
    return frozenset.union(*shapes) - frozenset.intersection(*shapes) if shapes else frozenset()


def _rows(key: str, given: Any) -> pd.DataFrame:
    split = key == "dataframe_split" or (key == AZURE_KEY and isinstance(given, dict) and "data" in given)
    if split:
        # pandas would fill a short row with blanks, and score its cells under the wrong columns.
        _check_widths(given["data"], given.get("columns"))
        if given.get("index") is not None and len(given["index"]) != len(given["data"]):
            raise ValueError("index and data differ in length")
        return pd.DataFrame(mlflow_private.parse_dataframe(given, "split"))
    if isinstance(given, list) and (key == "dataframe_records" or all(isinstance(r, dict) for r in given)):
        return pd.DataFrame(mlflow_private.parse_dataframe(given, "records"))
    return pd.DataFrame(mlflow_private.parse_tensors(given))


def _from_csv(text: str) -> pd.DataFrame:
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))
        _check_widths(rows, names)
    except (csv.Error, ValueError) as error:
        raise InputError(f"The body is not CSV with a header: {error}.") from None
    return pd.DataFrame(rows, columns=names, dtype=object)


def _check_widths(rows: Any, names: Any) -> None:
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise ValueError("data must be a list of rows, and each row a list")
    for number, row in enumerate(rows, 1):
        if len(row) != (width := len(rows[0] if names is None else names)):
            raise ValueError(f"row {number} has {len(row)} values for {width} columns")
