"""Puts each row of a batch in the training part or the holdout, by hash, by time or by file."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ..common.errors import InputError
from ..dataset.column_roles import Roles
from ..reader.arrays import Mask, matching, quantities
from ..reader.table import Batch, Table
from .part_writer import batch_positions
from .time_window import length_in

Doubles = npt.NDArray[np.float64]


class SplitAssignment(NamedTuple):
    trained: Mask
    held: Mask
    groups: Doubles
    times: Doubles


class Splitter:
    def __init__(self, table: Table, roles: Roles, fraction: float, *, by_file: bool) -> None:
        self._table, self._roles, self._fraction = table, roles, fraction
        self.earliest, self._cutoff = self._span_to_train(roles.time) if roles.time else (-math.inf, math.nan)
        self._in_file = self._groups_in_file() if by_file else None

    def sides(self, batch: Batch) -> SplitAssignment:
        groups = batch_positions(batch.spelled, self._roles.hashed)
        times = self._times(batch, self._roles.time) if self._roles.time else np.full(len(groups), np.nan)
        if self._in_file is not None:
            held = np.full(len(groups), batch.extra)
            # A row that the holdout file also has may not be trained on.
            return SplitAssignment(~held & ~np.isin(groups, self._in_file), held, groups, times)
        if self._roles.time:
            # A row with no time goes nowhere, since it may later get one that is in the window.
            trained = (times >= self.earliest) & (times <= self._cutoff)
            return SplitAssignment(trained, times > self._cutoff, groups, times)
        held = groups < self._fraction
        return SplitAssignment(~held, held, groups, times)

    def _times(self, batch: Batch, name: str) -> Doubles:
        return quantities(batch.cells[name], self._table.columns[name].type)[batch.cells[name].codes]

    def _span_to_train(self, name: str) -> tuple[float, float]:
        column, low, high = self._table.columns[name], math.inf, -math.inf
        if column.type not in ("date", "number"):
            raise column.unsettled or InputError(
                f"split.time is {name!r}, which holds neither dates nor numbers.",
                "`retrainer inspect` shows its values, and data.types can declare it.",
            )
        for batch in self._table.batches({name, self._roles.target}):
            target = batch.cells[self._roles.target]
            times = self._times(batch, name)[~matching(target.values, "")[target.codes]]
            times = times[~np.isnan(times)]
            low, high = min(low, times.min(initial=math.inf)), max(high, times.max(initial=-math.inf))
        history, window = self._roles.history, self._roles.window
        earliest = high - length_in(history, "data.history", name, column.type) if history else -math.inf
        if window:
            return float(earliest), high - length_in(window, "split.window", name, column.type)
        return float(earliest), float(high) - self._fraction * (float(high) - float(max(low, earliest)))

    def _groups_in_file(self) -> Doubles:
        hashed = self._roles.hashed
        found = [
            batch_positions(batch.spelled, hashed) for batch in self._table.batches(hashed) if batch.extra
        ]
        return np.unique(np.concatenate([np.zeros(0), *found]))
