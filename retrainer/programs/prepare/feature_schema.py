"""Which columns a model can learn from, and the schema that tells a job so."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from ..common.errors import listed
from ..dataset.read_options import Reading
from ..dataset.text_kinds import are_times, is_free_text
from ..portable.cells.dates import date_of_number
from ..portable.cells.numerals import GROUPED
from ..portable.cells.schema import Schema
from .profiling import Profiler

_NAMED_LIKE_A_KEY = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid))$|[a-z](ID|Id)$|(?i:^id[\W_])")
_NAMED_LIKE_A_COUNTER = re.compile(
    r"(?i:(^|[\W_])(no|nr|num|number|index|idx|row|serial)\.?|#)$|[a-z](No|Number)$"
)


def named_like_a_key(name: str) -> bool:
    return _NAMED_LIKE_A_KEY.search(name) is not None


def free_text(profiler: Profiler, sample: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those that are declared so, and those with no declared type that plainly are."""
    return [
        name
        for name in names
        if (column := profiler.columns[name]).declared == "free_text"
        or (column.type == "text" and not column.declared and is_free_text(sample[name]))
    ]


def identifiers(profiler: Profiler, sample: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Columns that tell rows apart and teach nothing. One whose type is declared is taken to be meant."""
    found = []
    for name in names:
        column, measures = profiler.columns[name], profiler.measures[name]
        filled = sample[name].dropna() if column.type == "number" else sample[name][sample[name] != ""]
        if column.declared in ("number", "category", "image") or len(filled) < 10:
            continue
        distinct = filled.nunique() / len(filled)
        if column.type == "text" and distinct > 0.9 and not are_times(filled.unique()):
            found.append(name)
        elif column.type == "number" and measures.whole:
            named = named_like_a_key(name) or (_NAMED_LIKE_A_COUNTER.search(name) and distinct == 1)
            counts = measures.rises == profiler.rows - 1 and measures.low in (0, 1)
            leads = name == next(iter(profiler.columns)) and len(names) > 3
            if (named and distinct > 0.9) or (leads and counts and measures.high < 1.2 * profiler.rows):
                found.append(name)
    return found


def unusable(profiler: Profiler, sample: pd.DataFrame, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that a bundled trainer leaves out, and notes on those and on free text."""
    constant = [name for name in names if len(profiler.measures[name].values) < 2]
    prose = free_text(profiler, sample, [name for name in names if name not in constant])
    telling = identifiers(profiler, sample, [name for name in names if name not in (*constant, *prose)])
    late = "Add any text that is written after the outcome to data.drop."
    notes = [f"{listed(prose, 6)}: learned from as free text. {late}"] if prose else []
    if telling:
        notes.append(
            f"{listed(telling, 6)}: left out as identifiers, since their values hardly ever repeat. "
            "To use one, set it to number, category or free_text in data.types."
        )
    if constant:
        notes.append(f"{listed(constant, 6)}: left out for being the same in every row.")
    return [*telling, *constant], notes


def dates_as_numbers(profiler: Profiler, sample: pd.DataFrame, names: Collection[str]) -> list[str]:
    """A note on the columns of numbers that may be dates."""
    found = []
    for name in names:
        column, measures = profiler.columns[name], profiler.measures[name]
        if column.type != "number" or column.declared or len(measures.values) < 2:
            continue
        # 2000 to 2040 as a spreadsheet counts days, or as digits such as 20240131.
        serial = measures.low >= 36_526 and measures.high <= 51_136
        digits = measures.low >= 19_000_101 and measures.high <= 21_001_231
        if serial or (digits and all(map(date_of_number, sample[name].dropna()[:100]))):
            found.append(name)
    remedy = "If so, set the column to date in data.types."
    return [f"{listed(found, 6)}: read as numbers, but may be dates. {remedy}"] if found else []


def schema_of(
    profiler: Profiler,
    reading: Reading,
    target: str,
    features: Sequence[str],
    unused: Sequence[str],
    prose: Sequence[str] = (),
) -> dict[str, Any]:
    columns = profiler.columns
    found = {
        kind: {c.convention for c in columns.values() if c.type == kind} - {None}
        for kind in ("number", "date")
    }
    marks, orders = found.values()
    whole = {name for name in features if profiler.measures[name].whole}
    dates = [columns[name] for name in features if columns[name].type == "date"]
    schema = Schema(
        features=list(features),
        unused=list(unused),
        types={name: columns[name].type for name in (*features, target)},
        text=[name for name in features if columns[name].has_words],
        verbatim=[name for name in features if columns[name].verbatim],
        categories=[name for name in features if columns[name].declared == "category"],
        integers=[
            name
            for name in features
            if name in whole and columns[name].type == "number" and not profiler.measures[name].missing
        ],
        durations=[name for name in features if columns[name].is_duration],
        free_text=list(prose),
        images=[name for name in features if columns[name].declared == "image"],
        lists=[name for name in features if columns[name].has_lists],
        typed_lists=[name for name in features if columns[name].has_lists and columns[name].typed],
        clocks={each.name: each.clock for each in dates},
        zones={each.name: None if len(each.zones) > 1 else True in each.zones for each in dates},
        na_values=list(reading.na_values),
        conventions={
            name: GROUPED if convention == "," and name in whole else convention
            for name in features
            if (convention := columns[name].convention)
        },
        decimal=reading.decimal or (marks.pop() if len(marks) == 1 else None),
        date_order=reading.date_order or (orders.pop() if len(orders) == 1 else None),
    )
    return asdict(schema)
