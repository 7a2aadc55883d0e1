"""Applies the feature function to the training rows, and checks that no row's result depends on another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, listed
from ..dataset.text_kinds import is_free_text
from ..portable.cells.dates import seconds_in
from ..portable.cells.frames import converted
from ..portable.cells.schema import Schema
from ..portable.cells.spelling import spelling, text_of
from .function import Function

_TRIED_ROWS = 200

_SAMPLE_ROWS, _RANDOM_SINGLES, _MOST_SINGLES = 5000, 20, 150
_REMEDY = (
    "A request may hold a single row, so serving would differ from training. Write such values as "
    "constants, or compute the column in the data. The trainer scales, encodes and fills columns itself."
)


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
        if not (name in idle and name in typed and _agree(result[name], typed[name]).all())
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


def _agree(one: pd.Series[Any], other: pd.Series[Any]) -> Any:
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
        return all(_agree(result[each], wanted[each][: len(typed)]).all() for each in wanted)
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


def check_independence(function: Function, step: Any, typed: pd.DataFrame) -> None:
    """A request may hold one row, which must get the result that it would have had in training."""
    with function.explained():
        whole, again = step.apply(typed), step.apply(typed)
    if unsteady := _differing(whole, again):
        raise function.refusal(
            f"gives other values of {listed(unsteady, 4)} each time that it is called",
            "Use neither random numbers nor the clock.",
        )
    for places in _subsets(typed):
        try:
            with function.explained():
                part = step.apply(typed.iloc[places].reset_index(drop=True))
        except InputError as error:
            raise InputError(
                f"{error.cause} It works on all the rows, but not on {len(places):,}.", _REMEDY
            ) from None
        if differing := _differing(whole.iloc[places], part):
            raise function.refusal(f"makes {listed(differing, 4)} depend on the other rows", _REMEDY)


def _differing(one: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    names = dict.fromkeys([*one.columns, *other.columns])
    return [
        name
        for name in names
        if name not in one or name not in other or not _agree(one[name], other[name]).all()
    ]


def _subsets(typed: pd.DataFrame) -> Iterator[Any]:
    """Half of the rows in another order, then single rows, such as filling or clipping would change."""
    shuffled = np.random.default_rng(0).permutation(len(typed))
    yield shuffled[: min(_SAMPLE_ROWS, len(typed) // 2)]
    blanks = [column.isna().argmax() for _, column in typed.items() if column.isna().any()]
    ends = []
    for _, column in typed.items():
        if column.notna().any():
            texts = column.astype(str)
            ranks = texts.map(texts.value_counts()) if column.dtype == object else column
            ends += [ranks.argmin(), ranks.argmax()]
    for place in list(dict.fromkeys([*shuffled[:_RANDOM_SINGLES], *blanks, *ends]))[:_MOST_SINGLES]:
        yield [place]
