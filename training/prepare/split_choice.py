"""Lets the split follow the data: by time where the rows have one, and otherwise by entity."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..dataset.column_roles import Options, Roles, SplitChoice
from ..portable.cells.canonical import folded
from ..reader.table import Table
from .entity_detection import detect_entity
from .time_cutoff import cutoff_of
from .time_detection import Timeline, detect_time, has_settled, read_timeline, time_columns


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
