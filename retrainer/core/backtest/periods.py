"""Cuts a table's history into periods, and writes the data as it was at the start of each."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from retrainer.core.errors import UsageError
from retrainer.core.records.formatting import describe_time
from retrainer.programs.dataset.column_roles import find_column
from retrainer.programs.prepare.part_writer import write_header, write_rows
from retrainer.programs.prepare.time_window import length_in
from retrainer.programs.reader.arrays import matching, quantities
from retrainer.programs.reader.table import Batch, Table


@dataclass(frozen=True)
class Span:
    """A period holds the rows after `start`, up to and including `end`."""

    start: float
    end: float


class Timeline:
    """The labelled rows of a table, by the time in one of its columns."""

    def __init__(self, table: Table, time: str, target: str) -> None:
        self._table, self.target = table, find_column(target, table.columns, "data.target")
        self.column = find_column(time, table.columns, "--time")
        column = table.columns[self.column]
        if column.type not in ("date", "number") or self.column == self.target:
            raise column.unsettled or UsageError(
                f"--time is {self.column!r}, which is the target or holds neither dates nor numbers.",
                "`retrainer inspect` shows its values, and data.types can declare it.",
            )
        self._kind, self.dated = column.type, column.type == "date"
        times = [self._times(batch) for batch in table.batches({self.column, self.target})]
        self._sorted = np.sort(np.concatenate([each[~np.isnan(each)] for each in times]))
        self.left_out = table.rows - len(self._sorted)

    def spans(self, every: str, count: int) -> list[Span]:
        """The last `count` periods. There must be rows before the first."""
        if not self.dated and every[-1:].isalpha():
            raise UsageError(
                f"{self.column!r} holds numbers, so a period cannot be {every} long.",
                "Give --every a plain number, or declare the column a date in data.types.",
            )
        length = length_in(every, "--every", self.column, self._kind)
        first, last = self._sorted[[0, -1]] if len(self._sorted) else (0, 0)
        if last - count * length < first:
            fitting = max(0, math.ceil((last - first) / length) - 1)
            raise UsageError(
                f"{self.column!r} runs from {self.describe(first)} to {self.describe(last)}, which leaves no "
                f"rows to train on before {count} periods of {every}.",
                f"Shorten --every, or lower --periods to {fitting} or fewer."
                if fitting
                else "Shorten --every.",
            )
        return [Span(last - (n + 1) * length, last - n * length) for n in reversed(range(count))]

    def on_rows(self, span: Span) -> Span:
        """From and to the nearest time that has rows, since months differ in length."""
        return Span(
            *(float(self._sorted[abs(self._sorted - each).argmin()]) for each in (span.start, span.end))
        )

    def rows_in(self, span: Span) -> int:
        return int(np.diff(np.searchsorted(self._sorted, [span.start, span.end], side="right"))[0])

    def window_of(self, span: Span) -> str:
        """The `split.window` that holds out exactly this period, which must have rows."""
        start, end = np.searchsorted(self._sorted, [span.start, span.end], side="right")
        # Halfway between two rows, where rounding moves neither.
        length = self._sorted[end - 1] - self._sorted[start - 1 : start + 1].mean()
        text = str(np.format_float_positional(length / (60 if self.dated else 1), trim="-"))
        return f"{text}min" if self.dated else text

    def write(self, file: Path, until: float) -> None:
        """The rows up to that time, in their own order, as plain CSV."""
        with file.open("wb") as output:
            write_header(output, list(self._table.columns))
            for batch in self._table.batches():
                chosen = self._times(batch) <= until
                write_rows(output, [cells.where(chosen) for cells in batch.cells.values()])

    def describe(self, time: float) -> str:
        return describe_time(time, dated=self.dated)

    def _times(self, batch: Batch) -> npt.NDArray[np.float64]:
        time, target = batch.cells[self.column], batch.cells[self.target]
        unlabelled = matching(target.values, "")[target.codes]
        return np.where(unlabelled, np.nan, quantities(time, self._kind)[time.codes])
