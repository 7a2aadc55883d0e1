"""Draws the rows that a check job looks at from the champion's dataset and today's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..common.clean_csv import CsvTable, numbers_of
from ..portable.cells.canonical import folded
from .row_diff import (
    RowIndex,
    clock_of,
    in_order,
    index_rows,
    is_sorted,
    longest_run,
    new_rows,
    relabelled,
    row_ids,
    with_neighbours,
)

_MOST_ROWS, _MOST_CELLS = 30_000, 3_000_000
_MOST_CLOCKS = 5
_RECENT_ROWS = 1000


@dataclass(frozen=True)
class Columns:
    """Names as the champion's data spells them.

    Attributes:
        target: The column to predict.
        classes: Whether that holds classes.
        types: The champion's type of each feature and of the target.
        offered: The champion's features that today's data still has.
        used: Those of them that are neither the key nor an identifier, and that are not dropped today.
        added: Today's features that the champion did not use, with their types.
        dates: The columns that hold dates in both datasets.
        time: The column by which the rows are split in time.
        since: With data.history, the earliest time that the champion's data kept.
        images: The columns that hold pictures in both datasets.
    """

    target: str
    classes: bool
    types: dict[str, str]
    offered: list[str]
    used: list[str]
    added: dict[str, str]
    dates: list[str]
    time: str | None = None
    since: float | None = None
    images: tuple[str, ...] = ()


@dataclass(frozen=True)
class Samples:
    """Tables of text. Each but `holdout` is in order, oldest first.

    Attributes:
        new: The revised rows, then the appended ones. Revised rows are old ones among which labels changed.
        marks: For each of those, an `id`, a `features_id` that ignores its label, its `time`, and `revised`.
        counts: How many `rows` are new or relabelled, and how many are `appended` and `revised`. `new` may
            be a sample of those.
        clock: The column that gives the order. None for the order of the file.
        old: Rows from all of the champion's data.
        recent: The last rows of the champion's data.
        holdout: Rows of the champion's holdout.
        unexpired: If the data has shrunk, its rows that are not older than all of today's. Otherwise none.
        today: Rows from all of today's data.
        longest_run: The most rows in a row with one label that the champion's data had.
    """

    new: pd.DataFrame
    marks: pd.DataFrame
    counts: dict[str, int]
    clock: str | None
    old: pd.DataFrame
    recent: pd.DataFrame
    holdout: pd.DataFrame
    unexpired: pd.DataFrame
    today: pd.DataFrame
    longest_run: int


def draw_samples(before: CsvTable, today: CsvTable, columns: Columns) -> Samples:
    """The last file of `before` is its holdout."""
    clocks = [columns.time] if columns.time else columns.dates[:_MOST_CLOCKS]
    types = {**columns.types, **dict.fromkeys(columns.dates, "date")}
    old, now = (index_rows(each, columns.offered, columns.target, types, clocks) for each in (before, today))
    new = new_rows(now.whole, old.whole)
    changed = relabelled(old, now, new)
    appended = new & ~changed
    clock = columns.time or clock_of(old, now, appended if appended.any() else new)
    revised = with_neighbours(changed, in_order(now, ~appended, clock))
    if clock and columns.since is not None:
        appended &= now.times[clock] >= columns.since

    most, ids = min(_MOST_ROWS, _MOST_CELLS // (len(types) + len(columns.added))), row_ids(now.whole)
    # By their ids, so that a row that one check has left out is left out of the next one too.
    sampled = [each & (ids <= np.sort(ids[each])[:most].max(initial=0)) for each in (revised, appended)]
    chosen = np.concatenate([in_order(now, each, clock) for each in sampled])
    history = in_order(old, np.ones(len(old.part), bool), clock)
    recent = history[-min(max(len(chosen), _RECENT_ROWS), len(history) // 2) :]
    held = np.flatnonzero(old.part == len(before.files) - 1)

    names = [*columns.offered, columns.target]
    expired = old.times[clock] < np.fmin.reduce(now.times[clock]) if clock else np.zeros(len(old.part), bool)
    unexpired = np.flatnonzero(~expired & (len(old.part) > len(now.part)))
    olds = before.rows(names, [_spread(history, most), recent, _spread(held, most), _spread(unexpired, most)])
    everything = _spread(np.arange(len(new)), most)
    fresh, anywhere = today.rows(_distinct([*names, *columns.added]), [chosen, everything])
    marks = {
        "id": ids[chosen],
        "features_id": row_ids(now.features)[chosen],
        "time": now.times[clock][chosen] if clock else np.nan,
        "revised": revised[chosen].astype(int),
    }
    kinds = {"rows": appended | changed, "appended": appended, "revised": revised}
    counts = {kind: int(rows.sum()) for kind, rows in kinds.items()}
    run = _longest_run(old, history, olds[0][columns.target], classes=columns.classes)
    return Samples(
        fresh, pd.DataFrame(marks), counts, clock, olds[0], olds[1], olds[2], olds[3], anywhere, run
    )


def _distinct(names: list[str]) -> list[str]:
    return list({folded(name): name for name in reversed(names)}.values())[::-1]


def _spread(rows: Any, most: int) -> Any:
    return rows[np.sort(np.random.RandomState(0).permutation(len(rows))[:most])]


def _longest_run(old: RowIndex, history: Any, sample: pd.Series[str], *, classes: bool) -> int:
    labels = old.labels[history]
    if is_sorted(pd.factorize(sample)[0] if classes else numbers_of(sample)):
        return longest_run(np.random.RandomState(0).permutation(labels))[1]
    # Merging the parts gives the file's order only roughly, which breaks up its runs.
    trained = labels[old.part[history] == 0]
    return max(longest_run(labels)[1], longest_run(trained)[1] * len(labels) // len(trained))
