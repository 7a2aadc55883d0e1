"""Reads a file, a folder or a glob as one table of text, in which a blank is the empty string.

A column's type depends on all of its cells. So a first pass surveys them and sets them aside in a
temporary file, and each later pass spells them. Cells stay text, so that no digit is ever lost.
"""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import NoRowsError
from ..dataset.read_options import Purpose, Reading
from ..portable.cells.canonical import name_key
from ..portable.cells.images import HASH_LENGTH
from .arrays import Cells, Mask
from .column_types.column_stats import ColumnStats
from .column_types.normalization import Column
from .column_types.type_inference import has_two_conventions, infer_types
from .file_formats.dispatch import visit_parts
from .first_pass import FINISHED, FirstPass, Names
from .layout.totals import refuse_subtotals, with_totals
from .notes import Notes
from .parts import Source, path_of

_IN_MEMORY = 16 << 20


class Batch(NamedTuple):
    cells: dict[str, Cells]
    # Before anything is taken for a blank. Declaring a marker later then moves no row across the split.
    spelled: dict[str, Cells]
    # It is from the purpose's extra file.
    extra: bool = False

    def where(self, rows: Mask) -> Batch:
        cells, spelled = (
            {name: each.where(rows) for name, each in side.items()} for side in (self.cells, self.spelled)
        )
        return Batch(cells, spelled, self.extra)


class Table:
    def __init__(self, source: Source, reading: Reading, purpose: Purpose, spool: IO[bytes]) -> None:
        first_pass = FirstPass(source, reading, purpose, spool, joined=True)
        if sum(first_pass.formats.values()) > 1 and any(map(has_two_conventions, first_pass.stats.values())):
            # Each part may keep to its own.
            first_pass = FirstPass(source, reading, purpose, spool, joined=False)
        if not first_pass.own_rows:
            raise NoRowsError(f"{path_of(source).name} has no rows.", FINISHED)
        self._first_pass, notes = first_pass, first_pass.notes
        self.rows, self.formats = first_pass.rows, first_pass.formats
        all_stats = {name: first_pass.stats.get(name, ColumnStats()) for name in first_pass.names.all}
        self.columns: dict[str, Column] = infer_types(all_stats, reading, purpose, notes, set(self.formats))
        durations = set(map(name_key, purpose.trained.durations or ())) if purpose.trained else ()
        for column in self.columns.values():
            column.blanks = first_pass.declared
            column.typed = not any(each.startswith(("text", "xlsx")) for each in self.formats)
            column.is_duration = column.name in first_pass.durations or name_key(column.name) in durations
            column.respelled |= (
                column.is_duration and column.type == "number" and "word" in all_stats[column.name].seen
            )
        losing = {n for n, c in self.columns.items() if c.loses_cells or (c.respelled and reading.na_values)}
        for part, stored in first_pass.stored() if losing else ():
            for name in filter(losing.__contains__, stored):
                self.columns[name].report_losses(part, Cells(*stored[name]), notes)
        if not purpose.scoring and reading.footer_rows != 0 and (labelled := with_totals(all_stats)):
            numbers = [name for name, column in self.columns.items() if column.type == "number"]
            refuse_subtotals(next(self.batches({*labelled, *numbers})).spelled, labelled, numbers)
        self.notes = notes.lines()

    def batches(self, only: Collection[str] | None = None) -> Iterator[Batch]:
        columns = {name: column for name, column in self.columns.items() if only is None or name in only}
        for number, (part, stored) in enumerate(self._first_pass.stored()):
            absent = (pa.array([""]), np.zeros(len(next(iter(stored.values()))[1]), np.int32))
            batch = Batch({}, {}, extra=number >= self._first_pass.own_batches)
            for name, column in columns.items():
                written, codes = stored.get(name, absent)
                spelled, codes = column.in_part(part).spelled(written), codes.astype(np.int32)
                batch.cells[name] = Cells(column.with_blanks(written, spelled), codes)
                if column.declared == "image":
                    # Near copies share the start of their names.
                    spelled = pc.utf8_slice_codeunits(spelled, 0, HASH_LENGTH)
                batch.spelled[name] = Cells(spelled, codes)
            yield batch

    def frame(self) -> pd.DataFrame:
        """The whole table in memory."""
        return frame_of(self.batches())


def frame_of(batches: Iterable[Batch]) -> pd.DataFrame:
    pieces = [pa.table({name: cells.spread() for name, cells in each.cells.items()}) for each in batches]
    frame: pd.DataFrame = pa.concat_tables(pieces).to_pandas(use_threads=False).astype(object)
    return frame


@contextmanager
def open_table(
    source: Source,
    reading: Reading | None = None,
    purpose: Purpose | None = None,
    scratch: Path | None = None,
) -> Iterator[Table]:
    """`scratch` is a folder with room for a copy of the data. The default is the system's."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(scratch) if scratch else None) as spool:
        yield Table(source, reading or Reading(), purpose or Purpose(), spool)


def column_names(source: Source, reading: Reading) -> list[str]:
    """The names that `open_table` finds. Only JSON is read to its end for them."""
    names, notes = Names(), Notes()
    visit_parts(source, reading, notes, names.add)
    names.finish(path_of(source), notes)
    return names.all
