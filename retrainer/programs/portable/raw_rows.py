"""The steps inside a saved model that let it take raw rows and return the original labels."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

from .cells.canonical import matched
from .cells.dates import EPOCH
from .cells.frames import AS_TRAINED, widened, with_fields
from .cells.reading import CellError, ColumnReading, are_too_many
from .cells.schema import Schema
from .cells.spelling import code_of, spelling

DATE_PARTS = ("days", "month", "day", "weekday", "hour")
# Trees work in 32-bit floats.
_LARGEST = float(np.finfo(np.float32).max)
# Placeholders are numbers such as -999 that lie well outside the training data, and any this many spans away.
_NINES = [10.0**digits - 1 for digits in range(3, 16)]
# Such as 8888888, 9999998 and 1000000, which could be real if they were nearer.
_ROUND = [each for n in _NINES for each in (n - 2, n - 1, n + 1, *(n / 9 * digit for digit in range(1, 9)))]
_ROUND_BEYOND, _FAR_BEYOND = 10, 1000
# The type that each kind of column is read as, where that is not text.
_TYPES = {"number": "number", "integer": "number", "date": "date", "time": "time", "boolean": "boolean"}
# What a model makes of each kind of text.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    "category": spelling,
    "code": code_of,
    "text": str,
    "free_text": lambda text: text if spelling(text) else "",
}


class RawRows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Picks the model's columns by name, reads them as `schema` says, and gives floats or text.

    A column is a number, a date, a time, a category, free_text, an image, a code: a category in which
    042 is not 0042, or text, in which NA too is itself. `many` and `booleans` name categories
    with many values and with two.
    """

    # For a saved model: the lowest and the highest value in training, by column.
    ranges_: Mapping[str, tuple[float, float]] = {}

    def __init__(
        self,
        columns: dict[str, str],
        schema: dict[str, Any],
        many: tuple[str, ...] = (),
        booleans: tuple[str, ...] = (),
    ) -> None:
        self.columns = columns
        self.schema = schema
        self.many = many
        self.booleans = booleans

    def output_kinds(self) -> list[str]:
        """number, category, many, free_text or image, for each column that `transform` gives."""
        outputs = {
            "date": ["number"] * len(DATE_PARTS),
            "text": ["category"],
            "code": ["category"],
            "time": ["number"],
        }
        return [
            each
            for name, kind in self.columns.items()
            for each in (["many"] if name in self.many else outputs.get(kind, [kind]))
        ]

    def fit(self, X: Any, y: Any = None) -> RawRows:
        self.feature_names_in_ = np.array(list(self.columns), dtype=object)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        cleaned: list[Any] = []
        for kind, reading, column in self._picked(X):
            if kind == "date":
                cleaned.extend(read(reading, column, _date_parts).T)
            elif kind == "number":
                numbers, known = numbers_in(reading, column), self.ranges_.get(reading.name)
                cleaned.append(_without_placeholders(reading.name, numbers, *known) if known else numbers)
            elif kind == "image":
                cleaned.append(column.to_numpy(dtype=object))
            elif kind == "time":
                cleaned.append(read(reading, column))
            elif reading.type == "boolean":
                cleaned.append(read(reading, column, {True: "true", False: "false", None: ""}.get, object))
            else:
                cleaned.append(categories_in(reading, column, kind))
        return pd.DataFrame(dict(enumerate(cleaned)), copy=False)

    @cached_property
    def _readings(self) -> dict[str, ColumnReading]:
        schema, readings = Schema.of(self.schema), {}
        for name, kind in self.columns.items():
            readings[name] = schema.reading(
                name, "boolean" if name in self.booleans else _TYPES.get(kind, "text")
            )
            # A feature function's result has no schema.
            readings[name].verbatim = kind == "text"
        return readings

    def _picked(self, X: Any) -> Iterator[tuple[str, ColumnReading, pd.Series[Any]]]:
        """Each of the model's columns: its kind, its reading and its cells."""
        rows = with_fields(self._named(X), self.columns)
        found = matched(self.columns, rows.columns.tolist())
        if missing := [name for name in self.columns if name not in found]:
            raise ValueError(f"The model needs columns that the rows lack: {missing}")
        for name, kind in self.columns.items():
            reading = self._readings[name]
            if reading.expects_raw_cells and rows.attrs.get(AS_TRAINED):
                reading = reading.of_prepared_cells()
            yield kind, reading, rows[found[name]]

    def _named(self, X: Any) -> pd.DataFrame:
        if isinstance(X, dict) and not any(pd.api.types.is_list_like(value) for value in X.values()):
            X = [X]
        rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        if rows.shape[1] == len(self.columns) and isinstance(rows.columns, pd.RangeIndex):
            return rows.set_axis(list(self.columns), axis="columns")
        return rows


def read(
    reading: ColumnReading,
    column: pd.Series[Any],
    convert: Callable[[Any], Any] = lambda value: value,
    dtype: Any = np.float64,
) -> Any:
    """A cell that cannot be read counts as blank, with a warning."""
    values, unreadable = reading.read(column, convert, dtype)
    if unreadable:
        warnings.warn(f"{reading.should_hold(unreadable)} count as blank.", stacklevel=1)
        # A file's reader takes times for text, so it has not refused these.
        if reading.type == "time" and are_too_many(int(column.isin(unreadable).sum()), len(column)):
            raise CellError(f"Column {reading.name!r} should hold times such as 07:45.")
    return values


def numbers_in(reading: ColumnReading, column: pd.Series[Any]) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        numbers = widened(column).to_numpy(dtype=np.float64, na_value=np.nan)
        reading.check_grouping(numbers)
    else:
        numbers = read(reading, column)
    marked = np.isin(numbers, reading.blanks.numbers) if reading.blanks.numbers else False
    return np.where(marked | ~(np.abs(numbers) <= _LARGEST), np.nan, numbers)


def _without_placeholders(name: str, numbers: Any, low: float, high: float) -> Any:
    """A model would carry 9999999 straight into its answer. A number that merely goes on a trend stays."""
    span = max(high - low, abs(high), abs(low))
    if not (far := (numbers > high + span) | (numbers < low - span)).any() or not span:
        return numbers
    size = np.abs(numbers)
    beyond = np.where(np.isin(size, _ROUND), _ROUND_BEYOND, _FAR_BEYOND)
    odd = far & (np.isin(size, _NINES) | (size > beyond * span))
    if odd.any():
        warnings.warn(
            f"Column {name!r} holds {numbers[odd][0]:.15g}, where training had {low:g} to {high:g}. "
            "It counts as blank.",
            stacklevel=1,
        )
    return np.where(odd, np.nan, numbers)


def categories_in(reading: ColumnReading, column: pd.Series[Any], kind: str) -> Any:
    if kind == "code" and not all(isinstance(cell, str) or pd.isna(cell) is True for cell in column.tolist()):
        raise CellError(
            f"Column {reading.name!r} holds codes that differ only in their zeros, which a number "
            "has lost. Give them as text."
        )
    spell = _SPELLINGS[kind]
    return read(reading, column, lambda text: "" if text is None else spell(text), object)


def _date_parts(moment: datetime | None) -> list[float]:
    if moment is None:
        return [math.nan] * len(DATE_PARTS)
    days = (moment - EPOCH).total_seconds() / 86_400
    return [days, moment.month, moment.day, moment.weekday(), moment.hour + moment.minute / 60]


class AnyLabels(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a classifier learn labels such as 0.5 and 1.5, which scikit-learn takes for quantities."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **weights: Any) -> AnyLabels:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator).fit(X, codes, **weights)
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[np.ravel(self.estimator_.predict(X))]

    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)
