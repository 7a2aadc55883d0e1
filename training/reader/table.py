"""Reads a file, a folder or a glob as one table of text, in which a blank is the empty string.

A column's type depends on all of its cells. So a first pass surveys them and sets them aside in a
temporary file, and each later pass spells them. Cells stay text, so that no digit is ever lost.
"""

from __future__ import annotations

import gc
import pickle
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..common.cells import folded, name_key
from ..common.errors import InputError, NoRowsError, listed
from ..dataset.read_options import Purpose, Reading
from .arrays import Cells, Mask
from .column_types.column_stats import BlankMarkers, ColumnStats
from .column_types.normalization import Column
from .column_types.type_inference import infer_types
from .file_formats.dispatch import visit_parts
from .limits import check_width
from .notes import Notes
from .parts import Source, is_single, path_of
from .rows import Part

_IN_MEMORY = 16 << 20
_FINISHED = "Check that the export finished."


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
        self.rows = 0
        self.formats: dict[str, int] = {}
        self._spool = spool
        # For each batch, the number of its part.
        self._parts: list[int] = []
        self._notes, self._names = Notes(), _Names()
        self._surveys: dict[str, ColumnStats] = {}
        self._declared = BlankMarkers(reading.na_values)
        self._typed = {name_key(name) for name, kind in reading.types.items() if kind in ("number", "date")}
        self._scoring = purpose.scoring
        visit_parts(source, reading, self._notes, self._survey, scoring=purpose.scoring)
        self._own_batches, own_rows = len(self._parts), self.rows
        if purpose.extra:
            visit_parts(purpose.extra, reading, self._notes, self._survey)
        self._names.finish(path_of(source), self._notes)
        if not own_rows:
            raise NoRowsError(f"{path_of(source).name} has no rows.", _FINISHED)
        surveys = {name: self._surveys.get(name, ColumnStats()) for name in self._names.all}
        commas = set(self.formats) == {"text with commas"}
        self.columns: dict[str, Column] = infer_types(surveys, reading, purpose, self._notes, commas=commas)
        for column in self.columns.values():
            column.typed = not any(each.startswith(("text", "xlsx")) for each in self.formats)
        losing = {n for n, c in self.columns.items() if c.loses_cells or (c.respelled and reading.na_values)}
        for part, stored in self._stored() if losing else ():
            for name in filter(losing.__contains__, stored):
                self.columns[name].in_part(part).report_losses(
                    Cells(*stored[name]), self._declared, self._notes
                )
        self.notes = self._notes.lines()

    def batches(self, only: Collection[str] | None = None) -> Iterator[Batch]:
        columns = {name: column for name, column in self.columns.items() if only is None or name in only}
        for number, (part, stored) in enumerate(self._stored()):
            absent = (pa.array([""]), np.zeros(len(next(iter(stored.values()))[1]), np.int32))
            batch = Batch({}, {}, extra=number >= self._own_batches)
            for name, column in columns.items():
                written, codes = stored.get(name, absent)
                spelled, codes = column.in_part(part).spelled(written), codes.astype(np.int32)
                batch.spelled[name] = Cells(spelled, codes)
                batch.cells[name] = Cells(column.with_blanks(written, spelled, self._declared), codes)
            yield batch

    def frame(self) -> pd.DataFrame:
        """The whole table in memory."""
        pieces = [pa.table({name: cells.spread() for name, cells in b.cells.items()}) for b in self.batches()]
        frame: pd.DataFrame = pa.concat_tables(pieces).to_pandas(use_threads=False).astype(object)
        return frame

    def _stored(self) -> Iterator[tuple[int, dict[str, tuple[Any, Any]]]]:
        self._spool.seek(0)
        for part in self._parts:
            yield part, pickle.load(self._spool)

    def _survey(self, part: Part) -> None:
        number = len(self._parts)
        names, rows, last = self._names.add(part), 0, None
        for batch in _without_collecting(part.batches):
            stored = {}
            for title, texts in batch.items():
                name = names[title]
                survey = self._surveys.setdefault(name, ColumnStats())
                survey.part = number
                cells = survey.add(name, texts, self._declared, typed=name_key(name) in self._typed)
                stored[name] = (cells.values, cells.codes.astype(np.min_scalar_type(len(cells.values))))
                last = (name, texts[-1].as_py())
            pickle.dump(stored, self._spool, protocol=5)
            self._parts.append(number)
            rows += len(texts)
        self.rows += rows
        if rows:
            self.formats[part.format] = self.formats.get(part.format, 0) + 1
        else:
            self._notes.add(part.name, "has no rows", remedy=_FINISHED)
        if part.unterminated and last and not self._scoring:
            _refuse_cut_cell(part.name, last[1].strip(), self._surveys[last[0]])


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
    names, notes = _Names(), Notes()
    visit_parts(source, reading, notes, names.add)
    names.finish(path_of(source), notes)
    return names.all


class _Names:
    """Matches the columns of parts by name, despite case, spacing and order."""

    def __init__(self) -> None:
        self.all: list[str] = []
        self._parts: dict[str, set[str]] = {}

    def add(self, part: Part) -> dict[str, str]:
        known, own = set(self.all), set(part.names)
        alike = {folded(name): name for name in self.all if name not in own}
        names = {title: title if title in known else alike.pop(folded(title), title) for title in part.names}
        if names and known and len(known & set(names.values())) <= min(len(known), len(names)) / 2:
            raise InputError(
                f"{part.name} and {next(iter(self._parts))} are parts of one table, but have different "
                f"columns, such as {listed([name for name in names.values() if name not in known], 3)}.",
                "Keep other files apart from the data, or pick the parts with a pattern such as data/*.csv.",
            )
        self.all += [name for name in names.values() if name not in known]
        check_width(part.name, len(self.all))
        if names:
            self._parts[part.name] = set(names.values())
        return names

    def finish(self, source: Path, notes: Notes) -> None:
        if not self.all:
            raise InputError(
                f"{source.name} {'is' if is_single(source) else 'has only files that are'} empty.", _FINISHED
            )
        for part, names in self._parts.items():
            if absent := [name for name in self.all if name not in names]:
                notes.add(
                    part, "columns that only other parts have are blank here", example=listed(absent, 3)
                )


def _without_collecting(batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A batch's rows are many lists with no cycle, which would set off Python's collector again and again."""
    while True:
        enabled = gc.isenabled()
        gc.disable()
        try:
            batch = next(batches, None)
        finally:
            if enabled:
                gc.enable()
        if batch is None:
            return
        yield batch


def _refuse_cut_cell(file: str, cell: str, survey: ColumnStats) -> None:
    """A file that stops inside its last cell has a row of the right width."""
    if "more" in survey.seen or survey.spellings[cell] != 1:
        return
    for other, rows in survey.spellings.items():
        if rows >= 5 and other.startswith(cell):
            raise InputError(
                f"{file} ends in {cell!r} with no line end, so it seems cut short inside {other!r}.",
                f"{_FINISHED} If it did, end its last line.",
            )
