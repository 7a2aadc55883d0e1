"""Applies the feature function to the training rows, and says what a trainer can make of its columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..dataset.free_text import is_free_text
from ..portable.cells.dates import seconds_in
from ..portable.cells.frames import converted
from ..portable.cells.schema import Schema
from ..portable.cells.spelling import spelling, text_of
from .function import Function

_TRIED_ROWS = 200


@dataclass(frozen=True)
class Derived:
    # The model's first step.
    step: Any
    # The columns to learn from, as text, and the kind of each as `RawRows` takes it.
    frame: pd.DataFrame
    columns: dict[str, str]


def derive(function: Function, frame: pd.DataFrame, schema: Schema, key: str | None) -> Derived:
    step, idle = function.step(schema), [*schema.unused, *filter(None, [key])]
    with function.explained():
        typed = step.typed(frame)
        result = step.apply(typed)
    # An identifier that comes back as it was given is still no feature.
    used = [
        name
        for name in result
        if not (name in idle and name in typed and agree(result[name], typed[name]).all())
    ]
    if not used:
        raise function.refusal(
            "returned no column to learn from", "Return the columns that the model is to use."
        )
    for name in (each for each in idle if each in typed and each not in used):
        if len(step.columns) > 1 and _can_do_without(step, typed[:_TRIED_ROWS], name, result[used]):
            del step.columns[name]
    kinds = {name: _kind(result[name], step.columns.get(name)) for name in used}
    texts = {name: _as_text(result[name], kinds[name]) for name in used}
    for name in (each for each in used if kinds[each] == "category"):
        if name in schema.free_text or (name not in typed and is_free_text(texts[name])):
            kinds[name] = "free_text"
    return Derived(step.fit(frame), pd.DataFrame(texts).set_axis(frame.index), kinds)


def agree(one: pd.Series[Any], other: pd.Series[Any]) -> Any:
    """For each row, whether a model would take the two cells for the same."""
    if _kind(one) == _kind(other) == "number":
        first, second = (pd.to_numeric(_as_text(each, "number")).to_numpy(float) for each in (one, other))
        return np.isclose(first, second, rtol=1e-6, atol=1e-12, equal_nan=True)
    spelled = [_as_text(each, "category").map(spelling).to_numpy() for each in (one, other)]
    return spelled[0] == spelled[1]


def _can_do_without(step: Any, typed: pd.DataFrame, name: str, wanted: pd.DataFrame) -> bool:
    """If so, a row to score need not have that column."""
    try:
        result = step.apply(typed[[each for each in step.columns if each != name]])
        return all(agree(result[each], wanted[each][: len(typed)]).all() for each in wanted)
    except Exception:
        return False


def _kind(column: pd.Series[Any], given: str | None = None) -> str:
    held = pd.api.types.infer_dtype(column)
    if held in ("integer", "floating", "mixed-integer-float", "decimal", "timedelta64", "timedelta"):
        return "number"
    if held in ("datetime64", "datetime", "date"):
        return "date"
    return "text" if given == "text" else "category"


def _as_text(column: pd.Series[Any], kind: str) -> pd.Series[Any]:
    def text(cell: Any) -> str:
        seconds = seconds_in(cell) if kind == "number" else None
        return "" if cell is None else text_of(cell if seconds is None else seconds)

    return pd.Series(converted(column, text))
