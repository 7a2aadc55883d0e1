"""Applies a column's reading to the text of a file, in bulk, so that its cells have one spelling."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import pyarrow.compute as pc

from ...common.errors import InputError, listed
from ...dataset.read_options import ColumnType, DeclaredType
from ...portable.cells.dates import spelled_date
from ...portable.cells.markers import AMONG_VALUES, BOOLEANS, MARKERS
from ...portable.cells.numerals import PLAIN
from ...portable.cells.reading import ColumnReading
from ..arrays import Cells, Mask, Texts, among, blanked, declared_blank, floats, mapped, matching
from ..notes import Notes
from ..rows import NATIVE
from .column_stats import ISO_DATE, ISO_TIME

KEEP = "To keep them as written, set the column to text in data.types."


@dataclass
class Column(ColumnReading):
    """A reading as it is fitted to one table, with what else that table has shown of the column."""

    type: ColumnType = "text"
    declared: DeclaredType | None = None
    # The convention of each part, where parts differ.
    by_part: dict[int, str] = field(default_factory=dict)
    # Some cells are ambiguous, and no other cell of the column settles them.
    assumed: bool = False
    # Its numbers or dates are not as the file has them.
    respelled: bool = False
    # Why it cannot be read until the spec says more. It is then text, as written.
    unsettled: InputError | None = None
    # A few of the words that keep it from being numbers.
    strays: list[str] = field(default_factory=list)
    # Some cell is neither a number, a boolean nor a blank.
    has_words: bool = False
    # Cells other than the usual markers may become blank.
    loses_cells: bool = False
    # How many cells became blank for not being of its type, and a few of them.
    lost: int = 0
    lost_examples: str = ""
    # For dates: True if some have a zone, and False if some have a time of day and none.
    zones: frozenset[bool] = frozenset()
    # Its cells are lists, written as JSON.
    has_lists: bool = False
    # Its files store values with their types, as Parquet and JSON do.
    typed: bool = False
    answers: dict[str, str] = field(default_factory=dict)

    def in_part(self, part: int) -> Column:
        return replace(self, convention=self.by_part[part]) if part in self.by_part else self

    def spelled(self, values: Texts) -> Texts:
        """Cells of its type in their one spelling. Others are as written."""
        if self.type == "number" and self.respelled:
            values = mapped(
                values,
                lambda cell: self.plain_number(cell) or cell,
                unless=f"{NATIVE}.*|-?[0-9]*" + ("" if self.convention == "," else f"|{PLAIN}"),
            )
        values = pc.utf8_ltrim(values, NATIVE)
        if self.type == "date":
            return mapped(values, self._spelled_date, unless="" if self.respelled else self._valid)
        if self.type == "boolean":
            return mapped(values, lambda cell: BOOLEANS.get(cell.lower(), cell), unless="True|False")
        if self.answers:
            return mapped(values, lambda cell: self.answers.get(cell, cell), unless="")
        return values

    def with_blanks(self, written: Texts, spelled: Texts) -> Texts:
        blank = self._declared(written, spelled)
        if self.type != "text":
            valid = matching(spelled, self._valid)
            if self.type == "number":
                valid &= abs(floats(spelled, valid)) < float("inf")
            blank |= ~valid
        elif not self.verbatim:
            blank |= among(spelled, MARKERS)
        return blanked(spelled, blank)

    def report_losses(self, part: int, written: Cells, notes: Notes) -> None:
        """Counts the cells that become blank for being declared so, or for not being of the type."""
        spelled, counts = self.in_part(part).spelled(written.values), written.counts()
        marked = self._declared(written.values, spelled)
        if marked.any():
            notes.add(self.name, "read {cells} in data.na_values as blank", count=int(counts[marked].sum()))
        lost = matching(self.with_blanks(written.values, spelled), "") & ~marked
        lost &= ~among(pc.utf8_lower(pc.utf8_ltrim(written.values, NATIVE)), {"", *AMONG_VALUES})
        if lost.any():
            self.lost += int(counts[lost].sum())
            self.lost_examples = listed(written.values.filter(lost)[:3].to_pylist())
            notes.add(
                self.name,
                f"read {{cells}} as blank, for holding no {self.type}",
                example=self.lost_examples,
                count=int(counts[lost].sum()),
                remedy="" if self.declared else KEEP,
            )

    @property
    def _valid(self) -> str:
        clock = {"": "", "seconds": f" {ISO_TIME}", "microseconds": rf" {ISO_TIME}\.[0-9]{{6}}"}[self.clock]
        return {"number": PLAIN, "boolean": "True|False"}.get(self.type) or ISO_DATE + clock

    def _declared(self, written: Texts, spelled: Texts) -> Mask:
        return declared_blank(written, self.blanks) | declared_blank(spelled, self.blanks)

    def _spelled_date(self, cell: str) -> str:
        if moment := self.moment(cell, from_number=bool(self.declared)):
            return spelled_date(moment, self.clock)
        # It may have a date's shape, as February 30 has.
        return cell and f"{cell} "
