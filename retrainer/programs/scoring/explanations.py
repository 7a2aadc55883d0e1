"""The columns that moved each answer most: Shapley values against typical rows, for any model.

The columns of a typical row give way to the row's own, one at a time, in an order and then in its reverse.
That is exact where columns interact only in pairs. Every row gets the same orders, so its explanation does
not depend on the rows beside it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..portable.cells.canonical import canonical_label
from .predictions import PREDICTION, PROBABILITY

TYPICAL_FILE = "typical.json"
REASON, EFFECT = "reason_", "effect_"
_REASONS, _TYPICAL_ROWS, _CELLS_AT_ONCE = 3, 8, 2_000_000
# A text that fewer rows have may be personal, and is not typical either.
_LEAST_ROWS = 5
_SAMPLE = 300


def typical_values(
    rows: pd.DataFrame, dates: Collection[str], may_be_blank: Collection[str]
) -> dict[str, list[Any]]:
    """Evenly spaced quantiles of each column. One with no common value is blank if it may be, or left out."""
    found = {}
    for name, cells in rows.items():
        if cells.dtype == object and name not in dates:
            cells = cells[cells.isna() | (cells.map(cells.value_counts()) >= _LEAST_ROWS)]
        if cells.notna().any():
            ordered = cells.sort_values()
            chosen = ordered.iloc[((np.arange(_TYPICAL_ROWS) + 0.5) * len(cells) / _TYPICAL_ROWS).astype(int)]
            found[str(name)] = [None if pd.isna(each) else each for each in chosen.tolist()]
        elif name in may_be_blank:
            found[str(name)] = [None] * _TYPICAL_ROWS
    return found


def ignored_columns(
    answer: Callable[[pd.DataFrame], pd.DataFrame], rows: pd.DataFrame, names: Sequence[str]
) -> list[str]:
    """Those whose shuffling changes no answer in a sample."""
    if not names:
        return []
    sample = rows.sample(min(len(rows), _SAMPLE), random_state=0).reset_index(drop=True)
    try:
        before = answer(sample)
        shuffled = ((name, sample.assign(**{name: np.roll(sample[name], 1)})) for name in names)
        return [name for name, each in shuffled if answer(each).equals(before)]
    except Exception:
        # A model may refuse rows that cannot occur, and then it cannot be explained either.
        return list(names)


def explanations(
    answer: Callable[[pd.DataFrame], pd.DataFrame],
    rows: pd.DataFrame,
    table: pd.DataFrame,
    typical: Mapping[str, Sequence[Any]],
) -> pd.DataFrame:
    """`table` holds the rows' answers. An effect is on the prediction, or on its class's probability."""
    names = np.array([name for name in rows.columns if name in typical], dtype=object)
    step = max(1, _CELLS_AT_ONCE // (2 * _TYPICAL_ROWS * (len(names) + 1) * (rows.shape[1] + table.shape[1])))
    parts = (slice(start, start + step) for start in range(0, len(rows), step))
    effects = np.concatenate(
        [_effects(answer, rows.iloc[each], table[PREDICTION].iloc[each], names, typical) for each in parts]
    )
    found = {}
    for number, places in enumerate(np.argsort(-np.abs(effects), kind="stable").T[:_REASONS], 1):
        effect = effects[np.arange(len(rows)), places]
        found[f"{REASON}{number}"] = np.where(effect == 0, "", names[places])
        found[f"{EFFECT}{number}"] = np.array([float(f"{each:.4g}") for each in effect])
    return pd.DataFrame(found, table.index)


def _effects(
    answer: Callable[[pd.DataFrame], pd.DataFrame],
    rows: pd.DataFrame,
    predicted: pd.Series[Any],
    names: Any,
    typical: Mapping[str, Sequence[Any]],
) -> Any:
    """For each row and each of those columns."""
    random, count, columns = np.random.RandomState(0), len(rows), len(names)
    forward = np.array([random.permutation(columns) for _ in range(_TYPICAL_ROWS)])
    # For each walk, the step at which each column takes the row's own value.
    turns = np.vstack([forward, columns - 1 - forward])
    shape = count, len(turns), columns + 1
    own = np.broadcast_to(np.arange(count)[:, None, None], shape)
    mixed = {name: rows[name].to_numpy()[own.ravel()] for name in rows.columns if name not in typical}
    for place, name in enumerate(names):
        usual = pd.Series([np.nan if each is None else each for each in typical[name]])
        cells = pd.concat([rows[name].astype(object), usual.astype(object)]).infer_objects().to_numpy()
        # Shuffled, or the lowest values of all the columns would share a row.
        theirs = count + np.tile(random.permutation(_TYPICAL_ROWS), 2)[:, None]
        mixed[name] = cells[np.where(turns[:, place, None] < np.arange(columns + 1), own, theirs).ravel()]
    values = _support(answer(pd.DataFrame(mixed)[rows.columns]), predicted, own.ravel()).reshape(shape)
    return np.take_along_axis(np.diff(values), turns[None], axis=2).mean(axis=1).round(12)


def _support(answers: pd.DataFrame, predicted: pd.Series[Any], rows: Any) -> Any:
    """For each answer: its quantity, or how likely it makes the class that was predicted for its row."""
    if rated := [name for name in answers.columns if name.startswith(PROBABILITY)]:
        classes = pd.Index([canonical_label(name[len(PROBABILITY) :]) for name in rated])
        places = classes.get_indexer(pd.Index([canonical_label(str(each)) for each in predicted]))
        return answers[rated].to_numpy(dtype=float)[np.arange(len(rows)), places[rows]]
    return answers[PREDICTION].to_numpy(dtype=float)
