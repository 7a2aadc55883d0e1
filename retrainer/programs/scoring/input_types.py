"""Gives a script's model its columns in the types that its signature or its fitted parts record."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Callable

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from ..portable.cells.canonical import canonical, is_boolean, is_number
from ..portable.cells.frames import converted, whole
from ..portable.cells.schema import Schema

Conversion = Callable[["pd.Series[Any]"], Any]
# The attributes in which scikit-learn's wrappers keep the estimators that get their own input.
_WRAPPED = (
    "best_estimator_",
    "regressor_",
    "estimator_",
    "estimator",
    "_preprocessor",
    "booster_",
    "_Booster",
)
_LISTED = ("estimators_", "calibrated_classifiers_", "transformers_", "transformer_list")


def conversions(model: Any, inputs: Any, columns: Sequence[str], schema: Schema) -> dict[str, Conversion]:
    """`inputs` is the signature's, if any."""
    found: dict[str, Conversion] = {}
    if inputs is not None and not inputs.is_tensor_spec():
        for name, each in zip(inputs.input_names() if inputs.has_input_names() else columns, inputs.inputs):
            # A column of text that had no blank in it was made by `astype(str)`.
            floats = getattr(each, "required", True) and schema.holds_floats(name)
            found[name] = partial(_as_signed, getattr(each.type, "name", ""), floats)
    for part, names in _readers(model, list(columns)):
        found.update(_recorded(part, names, schema))
    return {name: found[name] for name in columns if name in found}


def guesses(model: Any, columns: Sequence[str], schema: Schema) -> list[dict[str, Conversion]]:
    """What to try on these columns if the model fails: parsed dates, and what its later steps record."""
    dates: dict[str, Conversion] = {name: as_dates for name in columns if schema.types.get(name) == "date"}
    later: dict[str, Conversion] = {}
    for _, step in getattr(model, "steps", ())[1:]:
        for part, names in _readers(step, []):
            with suppress(InputError, IndexError):
                later.update(
                    {name: each for name, each in _recorded(part, names, schema).items() if name in columns}
                )
    return [each for each in (dates, later, {**dates, **later}) if each]


def as_dates(column: pd.Series[Any]) -> Any:
    return column if column.dtype.kind == "M" else pd.to_datetime(column.map(pd.Timestamp))


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def _readers(model: Any, names: list[str]) -> Iterator[tuple[Any, list[str]]]:
    """The parts that see raw columns. What a later step of a pipeline records is of other values."""
    given = getattr(model, "feature_names_in_", None) if library_of(model) == "sklearn" else None
    names = names if given is None else [str(each) for each in given]
    yield model, names
    for _, step in getattr(model, "steps", ()):
        yield from _readers(step, names)
        if type(step).__name__ != "SimpleImputer":
            break
    held = getattr(model, "__dict__", {})
    for part in (held.get(name) for name in _WRAPPED):
        yield from () if part is None else _readers(part, names)
    for parts in (held.get(name) for name in _LISTED):
        for part in parts[:50] if isinstance(parts, list) else ():
            yield from _readers(part[1] if isinstance(part, tuple) else part, names)


def _recorded(part: Any, names: list[str], schema: Schema) -> dict[str, Conversion]:
    library, is_booster = library_of(part), type(part).__name__ == "Booster"
    if library == "lightgbm" and is_booster:
        return _of_lightgbm(part, names, {*schema.text, *schema.verbatim})
    if library == "xgboost" and is_booster:
        return _of_xgboost(part, names)
    if library == "catboost":
        places = (*part.get_cat_feature_indices(), *part.get_text_feature_indices())
        return {
            names[place]: partial(_as_text, floats=schema.holds_floats(names[place]), blank="nan")
            for place in places
        }
    if library == "statsmodels":
        frame = getattr(part.model.data, "frame", None)
        return {} if frame is None else {name: _like(frame[name]) for name in names if name in frame}
    known = getattr(part, "categories_", ()) if library == "sklearn" else ()
    return {name: partial(_as_known, list(each)) for name, each in zip(names, known) if _are_codes(each)}


def _of_lightgbm(booster: Any, names: list[str], text: set[str]) -> dict[str, Conversion]:
    """It records the categories of each such column in order, and only of unordered ones which they are."""
    if not (known := booster.pandas_categorical):
        return {}
    declared = booster.params.get("categorical_feature") or booster.params.get("categorical_column") or ()
    worded = [name for name in names if name in text]
    for chosen in ([name for place, name in enumerate(names) if place in declared or name in text], worded):
        if len(chosen) == len(known):
            return {name: partial(_as_category, each) for name, each in zip(chosen, known)}
    raise InputError(
        f"LightGBM had {len(known)} columns of dtype category, but does not record which.",
        "Leave those categories unordered, or convert the columns inside the model.",
    )


def _of_xgboost(booster: Any, names: list[str]) -> dict[str, Conversion]:
    kinds = dict(zip(names, booster.feature_types or ()))
    if not (chosen := [name for name, kind in kinds.items() if kind == "c"]):
        return {}
    stored = (
        booster.get_categories(export_to_arrow=True).to_arrow() if hasattr(booster, "get_categories") else ()
    )
    known = {name: each.to_pandas() for name, (_, each) in zip(names, stored or ()) if each is not None}
    if lacking := [name for name in chosen if name not in known]:
        raise InputError(
            f"XGBoost has not recorded the categories of {listed(lacking, 4)}.",
            "Use XGBoost 3.1 or newer, and save the model as JSON or UBJ, or encode the columns inside it.",
        )
    return {name: partial(_as_category, known[name]) for name in chosen}


def _like(trained: pd.Series[Any]) -> Conversion:
    if isinstance(trained.dtype, pd.CategoricalDtype):
        return partial(_as_category, trained.cat.categories)
    if trained.dtype == object and _are_codes(known := trained.unique()):
        return partial(_as_known, list(known))
    return as_dates if trained.dtype.kind == "M" else pd.Series.copy


def _are_codes(known: Any) -> bool:
    """Whether these are numbers or booleans that the script had made text of."""
    texts = [each for each in known if isinstance(each, str) and each != "nan"]
    return any(is_number(each) or is_boolean(each) for each in texts)


def _as_known(known: Sequence[Any], column: pd.Series[Any]) -> pd.Series[Any]:
    """Each cell as the category that it stands for: 7 may have been "7" or "7.0", and a blank "nan"."""
    exact = {each: each for each in known if isinstance(each, str)}
    alike = {canonical(str(each)): each for each in known if canonical(str(each))}

    def category(cell: Any) -> Any:
        if cell is None:
            return exact.get("nan", math.nan)
        if isinstance(cell, str) and (cell in exact or not _is_typed(alike, cell)):
            return cell
        return alike.get(canonical(str(cell)), str(cell))

    return pd.Series(converted(column, category), column.index)


def _is_typed(alike: dict[str, Any], cell: str) -> bool:
    """Whether the category that this text stands for is a number or a date. Other text is taken as it is."""
    return not isinstance(alike.get(canonical(cell), ""), str)


def _as_category(known: Any, column: pd.Series[Any]) -> Any:
    return pd.Categorical(_as_known(list(known), column), categories=pd.Index(known))


def _as_text(column: pd.Series[Any], *, floats: bool, blank: Any = math.nan) -> pd.Series[Any]:
    """`floats` says that 2 was spelled 2.0 in training. The type that this batch has says nothing."""
    if floats:
        return column.astype(float).astype(str)
    return pd.Series(
        converted(column, lambda cell: blank if cell is None else str(whole(cell))), column.index
    )


def _as_signed(kind: str, floats: bool, column: pd.Series[Any]) -> Any:
    """MLflow refuses whole numbers for a double, and `1.0` for an integer. Nothing is rounded or filled."""
    if kind == "datetime":
        return as_dates(column)
    if kind in ("string", "binary"):
        texts = _as_text(column, floats=floats)
        return texts.str.encode("utf-8") if kind == "binary" else texts
    numeric = {
        "float": "float32",
        "double": "float64",
        "integer": "int32",
        "long": "int64",
        "boolean": "bool",
    }
    if kind not in numeric or pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer"):
        return column
    numbers = column.astype(float)
    fits = (
        kind in ("float", "double") or (numbers.isin([0, 1]) if kind == "boolean" else numbers % 1 == 0).all()
    )
    return column.astype(np.dtype(numeric[kind])) if fits else column
