"""Turns the columns that `RawRows` gives into the numbers that each kind of model takes."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)

from ...portable import portable

# A column with more values than this is of the kind "many", and is encoded by its target.
MOST_CATEGORIES = 100
# For a linear model, which has a weight for each indicator and class.
_MOST_INDICATORS, _MOST_WEIGHTS = 20_000, 1_000_000
# TF-IDF's values are small, so beside scaled numbers a penalty would all but switch them off.
_TERM_SCALE = 3


def positions(kinds: Sequence[str]) -> tuple[list[int], list[int]]:
    """Of the numbers, and of the categories with few values."""
    return _places(kinds, "number"), _places(kinds, "category")


def native_categories(numbers: list[int], categories: list[int]) -> Any:
    ordinal = portable("encoders").Ordinal(handle_unknown="use_encoded_value", unknown_value=float("nan"))
    return portable("encoders").Columns(
        [("categories", ordinal, categories), ("numbers", "passthrough", numbers)]
    )


def one_hot(kinds: Sequence[str], *, scale: bool, knots: int = 0, ranks: bool = False) -> Any:
    """`knots` adds splines of each number. `ranks` adds its rank, which no outlier can stretch."""
    numbers, categories = positions(kinds)
    fill, indicators = (
        _filling(flags=True),
        portable("encoders").OneHot(handle_unknown="ignore", sparse_output=False),
    )
    parts = [
        ("categories", indicators, categories),
        ("numbers", make_pipeline(fill, StandardScaler()) if scale else fill, numbers),
    ]
    # By rank, so that an outlier does not take the knots with it.
    ranked = [_filling(flags=False), QuantileTransformer(n_quantiles=20, random_state=0)]
    if knots:
        parts.append(
            ("curves", make_pipeline(*ranked, SplineTransformer(max(2, knots), include_bias=False)), numbers)
        )
    if ranks:
        parts[1] = ("numbers", portable("network").ScaledNumbers(ramps=False), numbers)
        parts.append(("ranks", make_pipeline(*ranked, StandardScaler()), numbers))
    return portable("encoders").Columns(parts)


def with_sparse_terms(encoder: Any, kinds: Sequence[str], classes: int) -> Any:
    """For a linear model, whose penalty copes with a column for every category and every word."""
    if many := _places(kinds, "many"):
        encoder.transformers.append(
            (
                "many",
                portable("encoders").OneHot(
                    handle_unknown="ignore",
                    max_categories=min(_MOST_INDICATORS, _MOST_WEIGHTS // max(1, classes)),
                ),
                many,
            )
        )
    for place in _places(kinds, "free_text"):
        encoder.transformers.append((f"text{place}", portable("text").TermWeights(_TERM_SCALE), place))
    return encoder.set_params(sparse_threshold=1) if {"many", "free_text"} & set(kinds) else encoder


def with_target_encodings(encoder: Any, kinds: Sequence[str], task: str, scaler: Any = None) -> Any:
    """Adds numbers that are learned from the target, out of fold. So fit it with `Rows.encoded`."""
    module, classifies = portable("target_encoding"), task != "regression"
    learned = [
        *((f"text{place}", module.TextScores(classifies), place) for place in _places(kinds, "free_text")),
        *((f"many{place}", module.TargetMeans(classifies), [place]) for place in _places(kinds, "many")),
    ]
    encoder.transformers += [
        (name, make_pipeline(each, clone(scaler)) if scaler else each, columns)
        for name, each, columns in learned
    ]
    return encoder


def with_ratios(encoder: Any, kinds: Sequence[str], task: str, columns: int) -> Any:
    if columns > 1 and len(numbers := _places(kinds, "number")) > 1:
        encoder.transformers.append(
            ("ratios", portable("ratios").Ratios(columns, task != "regression"), numbers)
        )
    return encoder


def encoded_signs(encoder: Any, signs: Sequence[int]) -> list[int]:
    """The constraint on each output of a fitted encoder for trees. Empty if there is none."""
    if not any(signs):
        return []
    found = [0] * max(each.stop for each in encoder.output_indices_.values())
    numbers = next(places for name, _, places in encoder.transformers if name == "numbers")
    for output, place in enumerate(numbers, encoder.output_indices_["numbers"].start):
        found[output] = signs[place]
    return found


def _places(kinds: Sequence[str], kind: str) -> list[int]:
    return [place for place, each in enumerate(kinds) if each == kind]


def _filling(*, flags: bool) -> Any:
    return SimpleImputer(strategy="median", add_indicator=flags, keep_empty_features=True)
