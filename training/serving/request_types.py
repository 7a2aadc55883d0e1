"""Gives a request's cells the types and spellings that the model would have had them in from a file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..common.cells import canonical, is_boolean, tidied
from ..common.errors import InputError, listed
from ..portable.cells import FEW_ROWS, grouping_refusal, nested_as_json, number_of, with_fields, zone_refusal
from ..portable.dates import moment_of, parse_date
from ..portable.markers import BOOLEANS, MARKERS, TO_PANDAS
from ..portable.numerals import GROUPED, is_plain
from ..scoring.scorer import Scorer
from .request_parsing import Body

_INFINITE = (math.inf, -math.inf)
_BLANK_TEXT = MARKERS | TO_PANDAS


def typed_rows(scorer: Scorer, body: Body) -> pd.DataFrame:
    """The model's columns."""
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
    typed, table = {}, rows.to_numpy()
    markers = {*map(_value, schema.get("na_values", ()))}
    for name, given in zip(scorer.columns, found):
        cells = table[:, places[given]]
        if name in schema.get("lists", ()):
            cells = _objects(map(nested_as_json, cells))
        if markers:
            cells = _converted(cells, given, lambda cell: math.nan if _value(cell) in markers else cell)
        convention = schema.get("conventions", {}).get(name)
        if name in schema.get("clocks", ()):
            order, zoned = convention or schema["date_order"], schema["zones"].get(name)
            typed[name] = _converted(
                cells, given, partial(_date, given, order, schema["clocks"][name], zoned)
            )
        elif name in scorer.text or name in scorer.verbatim:
            read = _text if name in scorer.verbatim else _category if scorer.script else _category_or_number
            typed[name] = _converted(cells, given, read)
        elif name in scorer.booleans:
            typed[name] = _converted(cells, given, partial(_boolean, given)).tolist()
        else:
            is_number = schema.get("types", {}).get(name) == "number"
            # A schema from before durations were recorded does not say which columns held them.
            duration = name in schema.get("durations", [name])
            decimal = convention or schema.get("decimal")
            typed[name] = _numbers(cells, given, decimal, duration=duration, strict=is_number)
    return pd.DataFrame(typed, copy=False)


def _numbers(cells: Any, name: str, decimal: str | None, *, duration: bool, strict: bool) -> list[Any]:
    """Without `strict`, the column is whatever pandas made of it for a script."""
    if decimal == GROUPED and (refusal := grouping_refusal(name, cells)):
        raise InputError(refusal)
    if not {*map(type, cells)} <= {int, float}:
        cells = _converted(cells, name, partial(_quantity, decimal, duration))
        if strict and bool in map(type, cells):
            raise InputError(f"Column {name!r} should hold numbers, so true and false cannot be read.")
    return [math.nan if cell in _INFINITE else cell for cell in cells]


def _objects(cells: Iterable[Any]) -> Any:
    return np.array([*cells], dtype=object)


def _converted(cells: Any, name: str, convert: Callable[[Any], Any]) -> Any:
    if len(cells) > FEW_ROWS and pd.api.types.infer_dtype(cells) == "string":
        # Each distinct value once. A blank has the code -1.
        codes, distinct = pd.factorize(cells)
        return _objects([*map(convert, distinct), math.nan])[codes]
    if any(isinstance(cell, (list, dict, np.ndarray)) for cell in cells):
        raise InputError(f"Column {name!r} holds a list or an object where a value belongs.")
    return _objects(map(convert, cells))


def _date(name: str, order: str | None, clock: str, zoned: bool | None, cell: Any) -> Any:
    """What is no date is left to the model."""
    if not (isinstance(text := _text(cell), str) and (moment := moment_of(text, order))):
        return text
    if zoned is not None and (written := parse_date(text)) and written.differs_from(zoned):
        raise InputError(zone_refusal(name, trained_with_zone=zoned))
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


def _category(cell: Any) -> Any:
    return math.nan if (text := _text(cell)) in _BLANK_TEXT else text


def _category_or_number(cell: Any) -> Any:
    """A bundled model knows whether a number can stand for a code."""
    return cell if type(cell) is int else _category(cell)


def _value(cell: Any) -> Any:
    """By which a cell is matched with data.na_values."""
    text = _text(cell)
    return float(text) if isinstance(text, str) and is_plain(text) else text


def _quantity(decimal: str | None, duration: bool, cell: Any) -> Any:
    """Text that is no number is left to the model."""
    if not isinstance(cell, str):
        return math.nan if cell is None else cell
    if not canonical(cell):
        return math.nan
    if is_boolean(cell):
        return cell.lower() == "true"
    with suppress(ValueError):
        return int(cell)
    number = number_of(cell, decimal, duration=duration)
    return cell if number is None else int(number) if decimal == GROUPED and number % 1 == 0 else number
