"""Puts each row of a batch in the training part or the holdout, by hash, by time or by file."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ..dataset.column_roles import Roles
from ..reader.arrays import Mask
from ..reader.table import Batch, Table
from .part_writer import batch_positions
from .time_detection import times_in
from .time_window import length_in

Doubles = npt.NDArray[np.float64]


class SplitAssignment(NamedTuple):
    trained: Mask
    held: Mask
    groups: Doubles
    times: Doubles


class Splitter:
    def __init__(
        self, table: Table, roles: Roles, fraction: float, times: Doubles | None = None, *, by_file: bool
    ) -> None:
        """`times` stand for those of the rows, which must then come to `sides` once each, in order."""
        self._table, self._roles, self._fraction, self._coming = table, roles, fraction, times
        self.earliest = (
            self._start_of(roles.history, roles.time) if roles.history and roles.time else -math.inf
        )
        self._in_file = self._groups_in_file() if by_file else None
        self._held_pictures = {
            name: np.concatenate(
                [batch_positions(each.spelled, [name])[self._by_rule(each).held] for each in table.batches()]
            )
            for name in roles.identity
            if table.columns[name].declared == "image"
        }

    def sides(self, batch: Batch) -> SplitAssignment:
        """A key or a time may part the copies of a picture. The copy that would train is then left out."""
        sides = self._by_rule(batch)
        for name, held in self._held_pictures.items():
            sides = sides._replace(
                trained=sides.trained & ~np.isin(batch_positions(batch.spelled, [name]), held)
            )
        return sides

    def _by_rule(self, batch: Batch) -> SplitAssignment:
        groups = batch_positions(batch.spelled, self._roles.hashed)
        times = self._times(batch, self._roles.time) if self._roles.time else np.full(len(groups), np.nan)
        if self._coming is not None:
            times, self._coming = np.split(self._coming, [len(groups)])
        if self._in_file is not None:
            held = np.full(len(groups), batch.extra)
            # A row that the holdout file also has may not be trained on.
            return SplitAssignment(~held & ~np.isin(groups, self._in_file), held, groups, times)
        if self._roles.cutoff is not None:
            # A row with no time trains.
            held = times > self._roles.cutoff
            return SplitAssignment(~held & ~(times < self.earliest), held, groups, times)
        held = groups < self._fraction
        return SplitAssignment(~held, held, groups, times)

    def _times(self, batch: Batch, name: str) -> Doubles:
        return times_in(batch.cells[name], self._table.columns[name].type, self._roles.horizon)

    def _start_of(self, history: str, name: str) -> float:
        latest = -math.inf
        for batch in self._table.batches({name, self._roles.target}):
            times = self._times(batch, name)[batch.cells[self._roles.target].filled()]
            latest = np.fmax.reduce(times, initial=latest)
        return float(latest) - length_in(history, "data.history", name, self._table.columns[name].type)

    def _groups_in_file(self) -> Doubles:
        hashed = self._roles.hashed
        found = [
            batch_positions(batch.spelled, hashed) for batch in self._table.batches(hashed) if batch.extra
        ]
        return np.unique(np.concatenate([np.zeros(0), *found]))
