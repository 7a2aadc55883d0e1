"""scikit-learn's encoders, with the same results and a quicker `transform`, and a scaler for kernels.

Its own checks and converts every column afresh, which is nearly all the time that scoring one row takes.
These take what `RawRows` gives: columns by position, in which a category is text and never missing.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder


class Columns(ColumnTransformer):  # type: ignore[misc]
    def transform(self, X: Any) -> Any:
        cells = [column.to_numpy() for _, column in X.items()]
        parts: list[Any] = []
        for _, step, places in self.transformers_:
            if step != "drop" and places != []:
                chosen = cells[places] if isinstance(places, int) else np.array([cells[n] for n in places]).T
                parts.append(chosen if step == "passthrough" else step.transform(chosen))
        if self.sparse_output_:
            return sparse.hstack([sparse.csr_matrix(each) for each in parts], "csr")
        return np.hstack([each.toarray() if sparse.issparse(each) else each for each in parts])


class _Coded:
    categories_: list[Any]

    @cached_property
    def _codes(self) -> list[dict[Any, int]]:
        return [{category: code for code, category in enumerate(each)} for each in self.categories_]

    def _coded(self, X: Any) -> Any:
        """-1 for a category that is unknown."""
        columns = zip(self._codes, (X.to_numpy() if isinstance(X, pd.DataFrame) else X).T, strict=True)
        return np.array([[codes.get(cell, -1) for cell in column] for codes, column in columns]).T

    def _is_plain(self) -> bool:
        return not any(each is not None for each in getattr(self, "infrequent_categories_", ()))

    def fit(self, X: Any, y: Any = None) -> Any:
        vars(self).pop("_codes", None)
        return super().fit(X, y)  # type: ignore[misc]


class Ordinal(_Coded, OrdinalEncoder):  # type: ignore[misc]
    def transform(self, X: Any) -> Any:
        if not self._is_plain():
            return super().transform(X)
        codes = self._coded(X)
        return np.where(codes < 0, self.unknown_value, codes).astype(self.dtype)


class OneHot(_Coded, OneHotEncoder):  # type: ignore[misc]
    def transform(self, X: Any) -> Any:
        if not self._is_plain():
            return super().transform(X)
        codes, starts = self._coded(X), np.cumsum([0, *map(len, self.categories_)])
        rows, columns = np.nonzero(codes >= 0)
        ones, shape = (rows, codes[rows, columns] + starts[columns]), (len(codes), starts[-1])
        if self.sparse_output:
            return sparse.csr_matrix((np.ones(len(rows), self.dtype), ones), shape)
        flags = np.zeros(shape, self.dtype)
        flags[ones] = 1
        return flags


class UnitSpread(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scales all columns alike, so that a row's squared distance from the centre is 1 on average.

    One kernel width then suits tables of any number of columns.
    """

    def fit(self, X: Any, y: Any = None) -> UnitSpread:
        self.spread_ = float(np.sqrt(np.var(X, axis=0).sum())) or 1.0
        return self

    def transform(self, X: Any) -> Any:
        return X / self.spread_
