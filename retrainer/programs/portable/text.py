"""Turns free text into numbers, with no download: TF-IDF of its words and of pieces of them."""

from __future__ import annotations

from typing import Any

from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer

_MOST_TERMS, _MOST_CHARACTERS = 20_000, 2000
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
        texts = [*shortened(X), "a", "a"]
        shared = {"min_df": 2, "max_features": _MOST_TERMS, "sublinear_tf": True, "strip_accents": "unicode"}
        self.vectorizers_ = [TfidfVectorizer(**each, **shared) for each in (_WORDS, _PIECES)]
        return (
            sparse.hstack([each.fit_transform(texts) for each in self.vectorizers_], "csr")[:-2] * self.scale
        )

    def transform(self, X: Any) -> Any:
        return sparse.hstack([each.transform(shortened(X)) for each in self.vectorizers_], "csr") * self.scale


def shortened(column: Any) -> list[str]:
    return [text[:_MOST_CHARACTERS] for text in column]
