"""The steps inside a saved model that let it take raw rows and return the original labels."""

from __future__ import annotations

import math
import unicodedata
import warnings
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, DecimalException
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

from .dates import EPOCH, date_of_number, parse_date
from .markers import AMONG_VALUES, MARKERS
from .numerals import GROUPED, parse_number

DATE_PARTS = ("days", "month", "day", "weekday", "hour")
# All that pandas.read_csv blanks, so that a row scores the same however it was read.
_BLANKS = frozenset({"", "?", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none"})
# Trees work in 32-bit floats.
_LARGEST = float(np.finfo(np.float32).max)


def _text(value: object) -> str:
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").replace("\r\n", "\n").strip()


def _spelling(value: object) -> str:
    """One text per value. pandas types each batch afresh, so 7 may come as 7, 7.0 or "007"."""
    text = _text(value)
    lowered = text.lower()
    if lowered in _BLANKS or text in MARKERS:
        return ""
    if lowered in ("true", "false", "yes", "no"):
        return lowered
    try:
        return str(Decimal(text).normalize() + 0)
    except DecimalException:
        return text


def _folded(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


class RawRows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Picks the model's columns by name, and gives floats or text.

    A column is a number, a date, a category, or text: a category in which NA and 007 are themselves.
    A cell such as 1,234 or 01/02/2024 is settled by its column's `conventions`, else by `decimal` or
    `date_order`.
    """

    def __init__(
        self,
        columns: dict[str, str],
        blanks: tuple[str, ...] = (),
        decimal: str | None = None,
        date_order: str | None = None,
        conventions: dict[str, str] | None = None,
    ) -> None:
        self.columns = columns
        self.blanks = blanks
        self.decimal = decimal
        self.date_order = date_order
        self.conventions = conventions

    def output_kinds(self) -> list[str]:
        """number or category, for each column that `transform` gives."""
        outputs = {"number": ["number"], "date": ["number"] * len(DATE_PARTS)}
        return [each for kind in self.columns.values() for each in outputs.get(kind, ["category"])]

    def fit(self, X: Any, y: Any = None) -> RawRows:
        self.feature_names_in_ = np.array(list(self.columns), dtype=object)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        rows = self._named(X)
        by_folded = {_folded(name): name for name in rows.columns}
        if missing := [name for name in self.columns if _folded(name) not in by_folded]:
            raise ValueError(f"The model needs columns that the rows lack: {missing}")
        cleaned: list[Any] = []
        for name, kind in self.columns.items():
            column = rows[name if name in rows.columns else by_folded[_folded(name)]]
            own = (self.conventions or {}).get(name)
            if kind == "date":
                parse = partial(_date_parts, order=own or self.date_order)
                cleaned.extend(self._parsed(column, parse, "dates", len(DATE_PARTS)).T)
            else:
                cleaned.append(
                    self._numbers(column, own or self.decimal)
                    if kind == "number"
                    else self._categories(column, kind)
                )
        return pd.DataFrame(dict(enumerate(cleaned)))

    def _named(self, X: Any) -> pd.DataFrame:
        if isinstance(X, dict) and not any(pd.api.types.is_list_like(value) for value in X.values()):
            X = [X]
        rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        if rows.shape[1] == len(self.columns) and isinstance(rows.columns, pd.RangeIndex):
            return rows.set_axis(list(self.columns), axis="columns")
        return rows

    def _categories(self, column: pd.Series[Any], kind: str) -> Any:
        codes, values = pd.factorize(column.astype(object))
        spell = _text if kind == "text" else _spelling
        blanks = {spell(marker) for marker in self.blanks}
        spellings = ["" if text in blanks else text for text in map(spell, values)]
        # factorize gives a blank the code -1, which picks the last entry.
        return np.array([*spellings, ""], dtype=object)[codes]

    def _numbers(self, column: pd.Series[Any], decimal: str | None) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            numbers = self._parsed(column, partial(_number, decimal=decimal), "numbers", 1)[:, 0]
        marked = np.isin(numbers, [_number(marker, ".") or [math.nan] for marker in self.blanks])
        return np.where(marked | ~(np.abs(numbers) <= _LARGEST), np.nan, numbers)

    def _parsed(
        self, column: pd.Series[Any], parse: Callable[[Any], list[float] | None], noun: str, width: int
    ) -> Any:
        codes, values = pd.factorize(column.astype(object))
        blanks = set(map(_spelling, self.blanks))
        parsed = [None if blanks and _spelling(value) in blanks else parse(value) for value in values]
        failed = (value for value, found in zip(values, parsed, strict=True) if found is None)
        if words := [
            v for v in failed if _spelling(v) not in {"", *blanks} and _text(v).lower() not in AMONG_VALUES
        ]:
            warnings.warn(
                f"Column {column.name!r} should hold {noun}, so {words[:3]} count as blank.", stacklevel=1
            )
        return np.array([found or [math.nan] * width for found in (*parsed, None)])[codes]


def _number(value: Any, decimal: str | None) -> list[float] | None:
    grouped = decimal == GROUPED and isinstance(value, str)
    with suppress(TypeError, ValueError):
        if not (grouped and "." in value):
            return [float(value)]
    number = parse_number(_text(value))
    plain = number.spelled("," if grouped else decimal) if number else None
    return [float(plain)] if plain else None


def _date_parts(value: Any, order: str | None) -> list[float] | None:
    try:
        moment = date_of_number(float(value))
    except (TypeError, ValueError):
        found = parse_date(_text(value))
        moment = found.under(order) if found else None
    if moment is None:
        return None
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
        return self.classes_[self.estimator_.predict(X)]

    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)
