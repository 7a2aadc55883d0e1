"""The steps inside a saved model that let it take raw rows and return the original labels.

Each model carries a copy of this file, so it imports nothing from this package.
"""

from __future__ import annotations

import math
import unicodedata
import warnings
from decimal import Decimal, DecimalException
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

# All that pandas.read_csv blanks, so that a row scores the same however it was read.
_BLANKS = frozenset({"", "?", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none"})
_SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"})
# Trees work in 32-bit floats.
_LARGEST = float(np.finfo(np.float32).max)


def _spelling(value: object) -> str:
    """One text per value. pandas types each batch afresh, so 7 may come as 7, 7.0 or "007"."""
    text = unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip()
    lowered = text.lower()
    if lowered in _BLANKS or lowered in _SPREADSHEET_ERRORS:
        return ""
    if lowered in ("true", "false"):
        return lowered
    try:
        return str(Decimal(text).normalize() + 0)
    except DecimalException:
        return text


def _folded(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


class RawRows(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Picks the model's columns by name. Numbers become floats, and categories become text."""

    def __init__(self, columns: dict[str, str], blanks: tuple[str, ...] = ()) -> None:
        self.columns = columns
        self.blanks = blanks

    def fit(self, X: Any, y: Any = None) -> RawRows:
        self.feature_names_in_ = np.array(list(self.columns), dtype=object)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        rows = self._named(X)
        by_folded = {_folded(name): name for name in rows.columns}
        if missing := [name for name in self.columns if _folded(name) not in by_folded]:
            raise ValueError(f"The model needs columns that the rows lack: {missing}")
        cleaned = {}
        for position, (name, kind) in enumerate(self.columns.items()):
            column = rows[name if name in rows.columns else by_folded[_folded(name)]]
            cleaned[position] = self._numbers(column) if kind == "number" else self._categories(column)
        return pd.DataFrame(cleaned)

    def _named(self, X: Any) -> pd.DataFrame:
        if isinstance(X, dict) and not any(pd.api.types.is_list_like(value) for value in X.values()):
            X = [X]
        rows = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        if rows.shape[1] == len(self.columns) and isinstance(rows.columns, pd.RangeIndex):
            return rows.set_axis(list(self.columns), axis="columns")
        return rows

    def _categories(self, column: pd.Series[Any]) -> Any:
        codes, values = pd.factorize(column.astype(object))
        blanks = {_spelling(marker) for marker in self.blanks}
        spellings = ["" if text in blanks else text for text in map(_spelling, values)]
        # factorize gives a blank the code -1, which picks the last entry.
        return np.array([*spellings, ""], dtype=object)[codes]

    def _numbers(self, column: pd.Series[Any]) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            codes, values = pd.factorize(column.astype(object))
            parsed = [_number(value) for value in values]
            known = {"", *map(_spelling, self.blanks)}
            if words := [
                v for v, n in zip(values, parsed, strict=True) if math.isnan(n) and _spelling(v) not in known
            ]:
                warnings.warn(
                    f"Column {column.name!r} should hold numbers, so {words[:3]} count as blank.",
                    stacklevel=1,
                )
            numbers = np.array([*parsed, np.nan])[codes]
        marked = np.isin(numbers, [_number(marker) for marker in self.blanks])
        return np.where(marked | ~(np.abs(numbers) <= _LARGEST), np.nan, numbers)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


class AnyLabels(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a classifier learn labels such as 0.5 and 1.5, which scikit-learn takes for quantities."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> AnyLabels:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator).fit(X, codes)
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[self.estimator_.predict(X)]

    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)
