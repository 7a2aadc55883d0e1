"""Turns free text into numbers, with no download: TF-IDF of its words and of pieces of them."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

_MOST_TERMS, _MOST_CHARACTERS, _FOLDS = 20_000, 2000, 5
_WORDS = {"ngram_range": (1, 2), "token_pattern": r"\w+"}
# Pieces of words cope with typos, inflections, and languages that are written without spaces.
_PIECES = {"ngram_range": (2, 4), "analyzer": "char_wb"}


class TermWeights(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A sparse matrix for one column, which a linear model takes as it is."""

    def __init__(self, scale: float = 1) -> None:
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> TermWeights:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        # Two more documents, so that there is a term even if no word comes twice.
        texts = [*_cut(X), "a", "a"]
        shared = {"min_df": 2, "max_features": _MOST_TERMS, "sublinear_tf": True, "strip_accents": "unicode"}
        self.vectorizers_ = [TfidfVectorizer(**each, **shared) for each in (_WORDS, _PIECES)]
        return (
            sparse.hstack([each.fit_transform(texts) for each in self.vectorizers_], "csr")[:-2] * self.scale
        )

    def transform(self, X: Any) -> Any:
        return sparse.hstack([each.transform(_cut(X)) for each in self.vectorizers_], "csr") * self.scale


class TextScores(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """For trees and networks: what a linear model makes of one column, and the text's length.

    A training row's scores come from a model that has seen neither that row nor a copy of its text.
    """

    def __init__(self, classifies: bool) -> None:
        self.classifies = classifies

    def fit(self, X: Any, y: Any) -> TextScores:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> Any:
        self.terms_, targets = TermWeights(), np.asarray(y).reshape(-1, 1)
        if self.classifies:
            classes = np.unique(targets)
            targets = targets == (classes[1:] if len(classes) == 2 else classes)
        terms, targets = self.terms_.fit_transform(X), targets.astype(np.float64)
        self.model_, scores = _ridge().fit(terms, targets), np.tile(targets.mean(axis=0), (len(targets), 1))
        # A blank says nothing of its row, so blanks need not stay together.
        folds = (
            np.array([zlib.crc32(text.encode()) if text else row for row, text in enumerate(_cut(X))])
            % _FOLDS
        )
        for held in (folds == fold for fold in np.unique(folds)):
            if (~held).sum() > 1:
                scores[held] = (
                    _ridge().fit(terms[~held], targets[~held]).predict(terms[held]).reshape(held.sum(), -1)
                )
        return np.column_stack([scores, [len(text) for text in _cut(X)]])

    def transform(self, X: Any) -> Any:
        return np.column_stack(
            [self.model_.predict(self.terms_.transform(X)), [len(text) for text in _cut(X)]]
        )


def _ridge() -> Any:
    return Ridge(alpha=2, solver="sparse_cg", tol=1e-2)


def _cut(column: Any) -> list[str]:
    return [text[:_MOST_CHARACTERS] for text in column]
