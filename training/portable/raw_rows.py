"""The steps inside a saved model that let it take raw rows and return the original labels."""

from __future__ import annotations

import math
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

from .cells import (
    AS_TRAINED,
    are_too_many,
    code_of,
    distinct,
    grouping_refusal,
    number_of,
    seconds_in,
    spelling,
    text_of,
    widened,
    with_fields,
    zone_refusal,
)
from .dates import EPOCH, moment_of, parse_date
from .markers import AMONG_VALUES, BOOLEANS
from .numerals import GROUPED

DATE_PARTS = ("days", "month", "day", "weekday", "hour")
_ZONES_SEEN = 1000
# Trees work in 32-bit floats.
_LARGEST = float(np.finfo(np.float32).max)


def _prose(value: object) -> str:
    return text_of(value) if spelling(value) else ""


def _folded(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


class RawRows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Picks the model's columns by name, and gives floats or text.

    A column is a number, a date, a time, a category, free_text, a code: a category in which 042 is not
    0042, or text, in which NA too is itself. `many` and `booleans` name categories with many values and
    with two, and `durations` the numbers that are seconds. A cell such as 1,234 or 01/02/2024 is settled by
    its column's `conventions`, else by `decimal` or `date_order`. `zones` says, for each column of times,
    whether they had a zone in training, and is None if only some had.
    """

    def __init__(
        self,
        columns: dict[str, str],
        blanks: tuple[str, ...] = (),
        decimal: str | None = None,
        date_order: str | None = None,
        conventions: dict[str, str] | None = None,
        zones: dict[str, bool | None] | None = None,
        many: tuple[str, ...] = (),
        booleans: tuple[str, ...] = (),
        durations: tuple[str, ...] = (),
    ) -> None:
        self.columns = columns
        self.blanks = blanks
        self.decimal = decimal
        self.date_order = date_order
        self.conventions = conventions
        self.zones = zones
        self.many = many
        self.booleans = booleans
        self.durations = durations

    def output_kinds(self) -> list[str]:
        """number, category, many or free_text, for each column that `transform` gives."""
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
        for name, kind, column in self._picked(X):
            if kind == "date":
                cleaned.extend(self._dates(name, column, _date_parts, len(DATE_PARTS)).T)
            elif kind == "time":
                cleaned.append(self._times(column))
            elif name in self.booleans:
                truth = self._truths(column)
                cleaned.append(
                    np.array(["false", "true", ""], dtype=object)[np.nan_to_num(truth, nan=2).astype(int)]
                )
            else:
                cleaned.append(
                    self._numbers(name, column) if kind == "number" else self._categories(column, kind)
                )
        return pd.DataFrame(dict(enumerate(cleaned)), copy=False)

    def _picked(self, X: Any) -> Iterator[tuple[str, str, pd.Series[Any]]]:
        """Each of the model's columns with its kind and its cells."""
        rows = with_fields(self._named(X), self.columns)
        present = set(rows.columns)
        exact = present >= self.columns.keys()
        by_folded = {} if exact else {_folded(name): name for name in rows.columns}
        if missing := [name for name in self.columns if not exact and _folded(name) not in by_folded]:
            raise ValueError(f"The model needs columns that the rows lack: {missing}")
        for name, kind in self.columns.items():
            column = rows[name if name in present else by_folded[_folded(name)]]
            if not rows.attrs.get(AS_TRAINED) and (refusal := self._refusal(name, column)):
                raise ValueError(refusal)
            yield name, kind, column

    def _refusal(self, name: str, column: pd.Series[Any]) -> str | None:
        """Why the cells may not mean what they would have meant in the training data."""
        if (zoned := (self.zones or {}).get(name)) is not None:
            moments = (parse_date(text_of(value)) for value in distinct(column)[1][:_ZONES_SEEN])
            if any(each and each.differs_from(zoned) for each in moments):
                return zone_refusal(name, trained_with_zone=zoned)
        return grouping_refusal(name, column) if (self.conventions or {}).get(name) == GROUPED else None

    def _dates(
        self, name: str, column: pd.Series[Any], parts: Callable[[datetime], list[float]], width: int
    ) -> Any:
        order = (self.conventions or {}).get(name) or self.date_order

        def parse(value: Any) -> list[float] | None:
            moment = moment_of(value, order)
            return parts(moment) if moment else None

        return self._parsed(column, parse, "dates", width)

    def _named(self, X: Any) -> pd.DataFrame:
        if isinstance(X, dict) and not any(pd.api.types.is_list_like(value) for value in X.values()):
            X = [X]
        rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        if rows.shape[1] == len(self.columns) and isinstance(rows.columns, pd.RangeIndex):
            return rows.set_axis(list(self.columns), axis="columns")
        return rows

    def _categories(self, column: pd.Series[Any], kind: str) -> Any:
        codes, values = distinct(column)
        if kind == "code" and not all(isinstance(value, str) for value in values):
            raise ValueError(
                f"Column {column.name!r} holds codes that differ only in their zeros, which a number "
                "has lost. Give them as text."
            )
        spell = {"text": text_of, "free_text": _prose, "code": code_of}.get(kind, spelling)
        blanks = {spell(marker) for marker in self.blanks}
        spellings = ["" if text in blanks else text for text in map(spell, values)]
        # factorize gives a blank the code -1, which picks the last entry.
        return np.array([*spellings, ""], dtype=object)[codes]

    def _numbers(self, name: str, column: pd.Series[Any]) -> Any:
        decimal = (self.conventions or {}).get(name) or self.decimal
        if pd.api.types.is_numeric_dtype(column):
            numbers = widened(column).to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            read = partial(number_of, decimal=decimal, duration=name in self.durations)
            numbers = self._parsed(column, lambda cell: _listed(read(cell)), "numbers", 1)[:, 0]
        markers = [each for marker in self.blanks if (each := number_of(marker, ".")) is not None]
        marked = np.isin(numbers, markers) if markers else False
        return np.where(marked | ~(np.abs(numbers) <= _LARGEST), np.nan, numbers)

    def _times(self, column: pd.Series[Any]) -> Any:
        """A file's reader takes these for text, so it is here that too many unreadable ones are refused."""
        seconds = self._parsed(column, lambda cell: _listed(seconds_in(cell)), "times", 1)[:, 0]
        unread = column[np.isnan(seconds)]
        if are_too_many(int((self._categories(unread, "category") != "").sum()), len(column)):
            raise ValueError(f"Column {column.name!r} should hold times such as 07:45.")
        return seconds

    def _truths(self, column: pd.Series[Any]) -> Any:
        """1, 0 or NaN."""

        def parse(cell: Any) -> list[float] | None:
            word = BOOLEANS.get(spelling(cell).lower())
            return [float(word == "True")] if word else None

        return self._parsed(column, parse, "true or false", 1)[:, 0]

    def _parsed(
        self, column: pd.Series[Any], parse: Callable[[Any], list[float] | None], noun: str, width: int
    ) -> Any:
        codes, values = distinct(column)
        blanks = set(map(spelling, self.blanks))
        parsed = [None if blanks and spelling(value) in blanks else parse(value) for value in values]
        failed = (value for value, found in zip(values, parsed, strict=True) if found is None)
        if words := [
            v for v in failed if spelling(v) not in {"", *blanks} and text_of(v).lower() not in AMONG_VALUES
        ]:
            warnings.warn(
                f"Column {column.name!r} should hold {noun}, so {words[:3]} count as blank.", stacklevel=1
            )
        return np.array([found or [math.nan] * width for found in (*parsed, None)])[codes]


def _listed(number: float | None) -> list[float] | None:
    return None if number is None else [number]


def _date_parts(moment: datetime) -> list[float]:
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
