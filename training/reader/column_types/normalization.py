"""Gives the cells of a column one spelling, once its type is known."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import pyarrow.compute as pc

from ...common.errors import InputError, listed
from ...dataset.read_options import ColumnType, DeclaredType
from ...portable.cells import seconds_in
from ...portable.dates import date_of_number, parse_date
from ...portable.markers import AMONG_VALUES, BOOLEANS, MARKERS
from ...portable.numerals import PLAIN, is_plain, parse_number
from ..arrays import Cells, Texts, among, blanked, floats, mapped, matching
from ..notes import Notes
from ..rows import NATIVE
from .column_stats import ISO_DATE, ISO_TIME, BlankMarkers

KEEP = "To keep them as written, set the column to text in data.types."


@dataclass
class Column:
    name: str
    type: ColumnType
    declared: DeclaredType | None = None
    # Its decimal mark or its order of day and month, where it shows or needs one, and where parts differ.
    convention: str | None = None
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
    is_duration: bool = False
    clock: str = ""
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
                self._number,
                unless=f"{NATIVE}.*|-?[0-9]*" + ("" if self.convention == "," else f"|{PLAIN}"),
            )
        values = pc.utf8_ltrim(values, NATIVE)
        if self.type == "date":
            return mapped(values, self._date, unless="" if self.respelled else self._valid)
        if self.type == "boolean":
            return mapped(values, lambda cell: BOOLEANS.get(cell.lower(), cell), unless="True|False")
        if self.answers:
            return mapped(values, lambda cell: self.answers.get(cell, cell), unless="")
        return values

    def with_blanks(self, written: Texts, spelled: Texts, declared: BlankMarkers) -> Texts:
        blank = declared.find(written) | declared.find(spelled)
        if self.type != "text":
            valid = matching(spelled, self._valid)
            if self.type == "number":
                valid &= abs(floats(spelled, valid)) < float("inf")
            blank |= ~valid
        elif self.declared != "text":
            blank |= among(spelled, MARKERS)
        return blanked(spelled, blank)

    def report_losses(self, part: int, written: Cells, declared: BlankMarkers, notes: Notes) -> None:
        """Counts the cells that become blank for being declared so, or for not being of the type."""
        spelled, counts = self.in_part(part).spelled(written.values), written.counts()
        marked = declared.find(written.values) | declared.find(spelled)
        if marked.any():
            notes.add(self.name, "read {cells} in data.na_values as blank", count=int(counts[marked].sum()))
        lost = matching(self.with_blanks(written.values, spelled, declared), "") & ~marked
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

    def _number(self, cell: str) -> str:
        if self.is_duration and (seconds := seconds_in(cell)) is not None:
            return repr(seconds).removesuffix(".0")
        number = parse_number(cell)
        return (number.spelled(self.convention) if number else None) or cell

    def _date(self, cell: str) -> str:
        if self.declared and is_plain(cell):
            moment = date_of_number(float(cell))
        else:
            moment = parsed.under(self.convention) if (parsed := parse_date(cell)) else None
        if moment is None:
            # It may have a date's shape, as February 30 has.
            return cell and f"{cell} "
        return moment.isoformat(" ", self.clock) if self.clock else moment.date().isoformat()
