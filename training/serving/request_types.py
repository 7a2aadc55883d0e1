"""Gives a request's cells the types and spellings that the model would have had them in from a file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..common.cells import BOOLEANS, canonical, is_boolean, tidied
from ..common.errors import InputError, listed
from ..portable.cells import FEW_ROWS, nested_as_json, seconds_in, with_fields, zone_warning
from ..portable.dates import moment_of, parse_date
from ..scoring.scorer import Scorer
from .request_parsing import Body

_INFINITE = (math.inf, -math.inf)


def typed_rows(scorer: Scorer, body: Body) -> tuple[pd.DataFrame, list[str]]:
    """The model's columns, and the warnings about them."""
    if not len(body.rows):
        raise InputError("The body holds no rows.")
    rows, schema = with_fields(body.rows, scorer.columns), scorer.schema
    names = [str(name) for name in rows.columns]
    if isinstance(rows.columns, pd.RangeIndex) and len(names) == len(scorer.columns):
        names = scorer.columns
    found = scorer.find(names)
    places, counts = {name: place for place, name in enumerate(names)}, Counter(names)
    if twice := [name for name in found if counts[name] > 1]:
        raise InputError(f"These columns are given more than once: {listed(twice)}.")
    if absent := [name for name in found if name in body.patchy]:
        raise InputError(
            f"Some rows lack columns that the model needs: {listed(absent)}.", "Send null for a blank."
        )
    typed, notes, table = {}, [], rows.to_numpy()
    for name, given in zip(scorer.columns, found):
        cells = table[:, places[given]]
        if name in schema.get("lists", ()):
            cells = _objects(map(nested_as_json, cells))
        if name in schema.get("clocks", ()):
            zones: set[bool] = set()
            order = schema["conventions"].get(name) or schema["date_order"]
            typed[name] = _converted(cells, given, partial(_date, order, schema["clocks"][name], zones))
            if (zoned := schema["zones"].get(name)) is not None and zones - {zoned}:
                notes.append(zone_warning(name, trained_with_zone=zoned))
        elif name in scorer.text or name in scorer.verbatim:
            typed[name] = _converted(cells, given, _text)
        elif name in scorer.booleans:
            typed[name] = _converted(cells, given, partial(_boolean, given)).tolist()
        else:
            plain = {*map(type, cells)} <= {int, float}
            typed[name] = (cells if plain else _converted(cells, given, _quantity)).tolist()
            # As in a file that is scored.
            if schema.get("types", {}).get(name) == "number" and any(map(_is_no_number, typed[name])):
                typed[name] = [math.nan if _is_no_number(cell) else cell for cell in typed[name]]
                notes.append(
                    f"Column {name!r} should hold numbers, so true, false and Infinity count as blank."
                )
    return pd.DataFrame(typed, copy=False), notes


def _objects(cells: Iterable[Any]) -> Any:
    return np.array([*cells], dtype=object)


def _is_no_number(cell: Any) -> bool:
    return cell is True or cell is False or cell in _INFINITE


def _converted(cells: Any, name: str, convert: Callable[[Any], Any]) -> Any:
    if len(cells) > FEW_ROWS and pd.api.types.infer_dtype(cells) == "string":
        # Each distinct value once. A blank has the code -1.
        codes, distinct = pd.factorize(cells)
        return _objects([*map(convert, distinct), math.nan])[codes]
    if any(isinstance(cell, (list, dict, np.ndarray)) for cell in cells):
        raise InputError(f"Column {name!r} holds a list or an object where a value belongs.")
    return _objects(map(convert, cells))


def _date(order: str | None, clock: str, zones: set[bool], cell: Any) -> Any:
    """Adds to `zones` whether the cell has one. What is no date is left to the model."""
    if not (isinstance(text := _text(cell), str) and (moment := moment_of(text, order))):
        return text
    if written := parse_date(text):
        zones.add(written.zoned)
    clock = (
        "microseconds" if moment.microsecond else clock or ("seconds" if any(moment.timetuple()[3:6]) else "")
    )
    return moment.isoformat(" ", clock) if clock else moment.date().isoformat()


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
    seconds = seconds_in(cell)
    return cell if seconds is None else seconds
