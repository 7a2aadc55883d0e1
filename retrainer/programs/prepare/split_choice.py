"""Lets the split follow the data: by time where the rows have one, and otherwise by entity."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..dataset.column_roles import DEFAULT_FRACTION, Options, Roles, SplitChoice, enough_rows
from ..portable.cells.canonical import folded
from ..reader.table import Table
from .entity_detection import detect_entity
from .time_detection import Doubles, Timeline, detect_time, has_settled, read_timeline, time_columns
from .time_window import length_in

# A routine retrain holds out this share of the new rows. A model serves until the next retrain, and errs more
# the further it is from its rows, so a shorter holdout flatters it.
_OF_NEW_ROWS = 0.8
# The holdout grows until it has this many rows that are not of its commonest class.
_OF_OTHER_CLASSES = 10


@dataclass(frozen=True)
class Survey:
    """The choice, with the latest time in each column of dates, and why an obvious time was passed over."""

    choice: SplitChoice = field(default_factory=SplitChoice)
    latest: dict[str, float] = field(default_factory=dict)
    note: str = ""


def choose_split(table: Table, roles: Roles, options: Options) -> Survey:
    if options.holdout:
        return Survey()
    latest, note = {}, ""
    if (roles.time or options.detect_time) and (names := time_columns(table, roles)):
        timeline = read_timeline(table, roles.target, names)
        latest = timeline.latest
        if name := roles.time or detect_time(table, timeline, roles, options):
            cutoff = cutoff_of(timeline, name, table.columns[name].type, options)
            # A champion's split is kept, so that a batch with bad labels is checked and not split anew.
            settled = roles.time or folded(name) == folded(options.time_before or "")
            if settled or not (note := _objection(timeline, name, cutoff, roles)):
                return Survey(SplitChoice(name, cutoff, horizon=timeline.horizons.get(name)), latest)
            note = f"The rows are not split by {name!r}, since {note}. split.time overrules that."
    entity = detect_entity(table, roles) if options.detect_key and not options.key else None
    return Survey(SplitChoice(entity=entity), latest, note)


def _objection(timeline: Timeline, name: str, cutoff: float, roles: Roles) -> str:
    held = timeline.times[name] > cutoff
    if not has_settled(timeline, name, has_key=roles.key is not None):
        return "the newest seem to lack their outcomes as yet"
    if held.mean() > 0.6 or min(len(np.unique(timeline.outcomes[side])) for side in (held, ~held)) < 2:
        return "that would leave one side with too few rows, or only one class"
    return ""


def cutoff_of(timeline: Timeline, name: str, kind: str, options: Options) -> float:
    """The latest time that is trained on. It is the time of a row, so that equal splits are known as such."""
    times = timeline.times[name]
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    if not len(order):
        return 0
    if options.history:
        earliest = times[order[-1]] - length_in(options.history, "data.history", name, kind)
        order = order[times[order] >= earliest]
    times = times[order]
    if options.window:
        start = times[-1] - length_in(options.window, "split.window", name, kind)
        return float(times[times <= start].max(initial=min(start, times[0])))
    wanted = _rows_to_hold_out(times, name, len(timeline.outcomes), options)
    if timeline.has_classes:
        newest = timeline.outcomes[order[::-1][: len(order) // 2]]
        others = np.flatnonzero(newest != pd.Series(newest[: round(wanted)]).mode().get(0))
        # With fewer of them than twice that, they are shared with the training part.
        if len(others := others[: min(_OF_OTHER_CLASSES, (len(others) + 1) // 2)]):
            wanted = max(wanted, _later(times, times[-1 - others[-1]], inclusive=True))
    # Rows of one moment stay together.
    moments = np.unique(times)[:-1]
    held = len(times) - np.searchsorted(times, moments, side="right")
    misses = abs(held - wanted) + len(times) * (held < int(min(wanted, enough_rows(len(times)))))
    return float(moments[misses.argmin()] if len(moments) else times[0])


def _rows_to_hold_out(times: Doubles, name: str, rows: int, options: Options) -> float:
    whole = options.fraction * len(times)
    is_champions = folded(name) == folded(options.time_before or "")
    if options.rival_cutoffs and is_champions:
        # Two recipes are compared after training on the same rows, unless the champion has left enough.
        left = [_later(times, each) for each in options.rival_cutoffs]
        return whole if left[0] >= whole else next((n for n in left if n >= whole / 2), max(left))
    if not options.rows_before or options.fraction != DEFAULT_FRACTION:
        return whole
    latest = {folded(each): time for each, time in options.latest_before.items()}.get(folded(name), np.inf)
    if (new := _later(times, latest) or rows - options.rows_before) > 0:
        return min(whole, max(_OF_NEW_ROWS * new, enough_rows(len(times))))
    same = is_champions and options.cutoff_before is not None
    return (_later(times, options.cutoff_before or 0) if same else 0) or whole


def _later(times: Doubles, time: float, *, inclusive: bool = False) -> int:
    return len(times) - int(np.searchsorted(times, time, side="left" if inclusive else "right"))
