"""The first pass over a table: counts what its cells look like, and sets them aside in a temporary file."""

from __future__ import annotations

import gc
import pickle
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ..common.errors import InputError, listed
from ..dataset.read_options import Purpose, Reading
from ..portable.cells.canonical import folded, name_key
from ..portable.cells.reading import DeclaredBlanks
from .column_types.column_stats import ColumnStats
from .file_formats.dispatch import visit_parts
from .limits import check_width
from .notes import Notes
from .parts import Source, is_single, path_of
from .rows import BATCH_CHARACTERS, Part, batch_rows, read_ahead

FINISHED = "Check that the export finished."
_USUAL_WIDTH, _MOST_ROOM = 250, 16


class FirstPass:
    """A batch has a fixed cost for each column, so small ones are joined. `joined` lets that cross parts."""

    def __init__(
        self, source: Source, reading: Reading, purpose: Purpose, spool: IO[bytes], *, joined: bool
    ) -> None:
        self.rows = 0
        self.formats: dict[str, int] = {}
        self.durations: set[str] = set()
        # For each batch, the number of its part. Parts that are joined count as one.
        self.parts: list[int] = []
        self.notes, self.names = Notes(), Names()
        self.stats: dict[str, ColumnStats] = {}
        self.declared = DeclaredBlanks(reading.na_values)
        self._typed = {name_key(name) for name, kind in reading.types.items() if kind in ("number", "date")}
        self._spool, self._joined, self._part = spool, joined, 0
        self._waiting: list[dict[str, Any]] = []
        self._waiting_rows = self._waiting_bytes = 0
        self._scoring = purpose.scoring
        spool.seek(0)
        visit_parts(source, reading, self.notes, self._add, scoring=purpose.scoring)
        self._flush()
        self.own_batches, self.own_rows = len(self.parts), self.rows
        if purpose.extra:
            visit_parts(purpose.extra, reading, self.notes, self._add)
            self._flush()
        self.names.finish(path_of(source), self.notes)

    def stored(self) -> Iterator[tuple[int, dict[str, tuple[Any, Any]]]]:
        self._spool.seek(0)
        for part in self.parts:
            yield part, pickle.load(self._spool)

    def _add(self, part: Part) -> None:
        if not self._joined:
            self._flush()
            self._part += 1
        names, rows, last = self.names.add(part), 0, None
        self.durations.update(names[title] for title in part.durations)
        with closing(read_ahead(_without_collecting(part.batches))) as batches:
            for batch in batches:
                title, texts = next(reversed(batch.items()))
                rows, last = rows + len(texts), (names[title], texts[-1].as_py())
                self._gather({names[title]: texts for title, texts in batch.items()}, len(texts))
        self.rows += rows
        if rows:
            self.formats[part.format] = self.formats.get(part.format, 0) + 1
        else:
            self.notes.add(part.name, "has no rows", remedy=FINISHED)
        if part.unterminated and last and not self._scoring:
            self._flush()
            _refuse_cut_cell(part.name, last[1].strip(), self.stats[last[0]])

    def _gather(self, batch: dict[str, Any], rows: int) -> None:
        # A wide table gets more room, or its fixed costs would grow with the square of its width.
        room = min(_MOST_ROOM, max(1, len(batch) // _USUAL_WIDTH))
        most = room * batch_rows(len(batch))
        if self._waiting and (
            batch.keys() != self._waiting[0].keys() or self._waiting_rows + rows > 1.5 * most
        ):
            self._flush()
        self._waiting.append(batch)
        self._waiting_rows += rows
        self._waiting_bytes += sum(each.get_total_buffer_size() for each in batch.values())
        if self._waiting_rows >= most or self._waiting_bytes >= room * BATCH_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        if not (waiting := self._waiting):
            return
        self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0
        stored = {}
        for name in waiting[0]:
            texts = pa.concat_arrays([each[name] for each in waiting])
            stats = self.stats.setdefault(name, ColumnStats())
            stats.part = self._part
            cells = stats.add(name, texts, self.declared, typed=name_key(name) in self._typed)
            stored[name] = (cells.values, cells.codes.astype(np.min_scalar_type(len(cells.values))))
        pickle.dump(stored, self._spool, protocol=5)
        self.parts.append(self._part)


class Names:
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
                f"{source.name} {'is' if is_single(source) else 'has only files that are'} empty.", FINISHED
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


def _refuse_cut_cell(file: str, cell: str, stats: ColumnStats) -> None:
    """A file that stops inside its last cell has a row of the right width."""
    if "more" in stats.seen or stats.spellings[cell] != 1:
        return
    for other, rows in stats.spellings.items():
        if rows >= 5 and other.startswith(cell):
            raise InputError(
                f"{file} ends in {cell!r} with no line end, so it seems cut short inside {other!r}.",
                f"{FINISHED} If it did, end its last line.",
            )
