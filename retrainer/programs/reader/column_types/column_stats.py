"""Counts what a column's cells look like. `type_inference.py` decides what they are."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...portable.cells.canonical import is_boolean, tidied
from ...portable.cells.dates import parse_date
from ...portable.cells.markers import AMONG_VALUES, MARKERS
from ...portable.cells.numerals import PLAIN, is_plain, parse_number
from ...portable.cells.reading import DeclaredBlanks
from ..arrays import Cells, Mask, Texts, among, declared_blank, filled, mapped, matching
from ..limits import MAX_CELL_CHARACTERS, long_cell
from ..rows import NATIVE

ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}"
# Enough to know a column of yes and no, or a few categories.
MAX_SPELLINGS = 200

_GROUPED_OR_FRACTION = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"
_HAS_NOTHING_TO_TIDY = r"(?:[\x01!-<>-~](?:[ -~]*[!-~])?)?"


@dataclass
class ColumnStats:
    # Cells by kind: number, date, boolean, word, marker (NA), vague (-, none), declared.
    counts: Counter[str] = field(default_factory=Counter)
    # One cell for each thing that was seen, such as "decimal," or "day_first".
    seen: dict[str, str] = field(default_factory=dict)
    # The same for each part by its number, since parts may be written differently.
    seen_in: dict[int, dict[str, str]] = field(default_factory=dict)
    part: int = 0
    units: set[str] = field(default_factory=set)
    # The first spellings of words and markers, with their rows.
    spellings: Counter[str] = field(default_factory=Counter)
    # The most distinct numbers or dates in one batch.
    variety: int = 0

    def add(self, name: str, texts: Texts, declared: DeclaredBlanks, *, typed: bool) -> Cells:
        """Returns the cells, tidied. `typed` says that the spec declares numbers or dates."""
        encoded = texts.dictionary_encode()
        if (pc.max(pc.utf8_length(encoded.dictionary)).as_py() or 0) > MAX_CELL_CHARACTERS:
            raise long_cell(f"Column {name!r}")
        cells = Cells(
            mapped(encoded.dictionary, self._tidied, unless=_HAS_NOTHING_TO_TIDY), encoded.indices.to_numpy()
        )
        values, counts = cells.values, cells.counts()
        marked = declared_blank(values, declared)
        plain = matching(values, f"{NATIVE}?{PLAIN}") & ~marked
        rest = filled(values) & ~(plain | marked)
        dates = self._iso_dates(values, rest)
        self.counts.update(declared=int(counts[marked].sum()), number=int(counts[plain].sum()))
        self.counts.update(date=int(counts[dates].sum()))
        if plain.any():
            self._plain_numbers(values.filter(plain))
        rest &= ~dates
        if not typed and self.counts["word"] > max(1000, self.counts.total() / 2):
            # Plainly text. Parsing each cell of it would be most of the work.
            hidden = rest & ~among(values, {*MARKERS, *self.spellings})
            self.counts["word"] += int(counts[hidden].sum())
            rest &= ~hidden
            if hidden.any():
                self.seen["more"] = ""
        kinds = [self._kind(cell) for cell in values.filter(rest).to_pylist()]
        for cell, kind, count in zip(
            values.filter(rest).to_pylist(), kinds, counts[rest].tolist(), strict=True
        ):
            self.counts[kind] += count
            if kind in ("word", "marker", "vague", "boolean"):
                if cell in self.spellings or len(self.spellings) < MAX_SPELLINGS:
                    self.spellings[cell] += count
                else:
                    self.seen["more"] = ""
        self.variety = max(
            self.variety, int((plain | dates).sum()) + kinds.count("number") + kinds.count("date")
        )
        return cells

    def _saw(self, key: str, cell: str) -> None:
        self.seen.setdefault(key, cell)
        self.seen_in.setdefault(self.part, {}).setdefault(key, cell)

    def _tidied(self, cell: str) -> str:
        tidy = tidied(cell)
        if tidy != cell.strip():
            self._saw("invisible", cell)
        elif tidy != cell:
            self._saw("spaces", cell)
        return tidy

    def _plain_numbers(self, values: Texts) -> None:
        patterns = {
            "padded": r"0[0-9]+",
            "open.": _GROUPED_OR_FRACTION,
            "native": f"{NATIVE}.*",
            "long": "[0-9]{9,}",
        }
        patterns["decimal."] = (
            r"[+-]?(?:(?:0[0-9]*|[0-9]{4,})?\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))(?:[eE].*)?"
        )
        patterns["huge"] = r".*[eE]\+?[0-9]{3,}|[+-]?[0-9]{300}.*"
        for key, pattern in patterns.items():
            if key not in self.seen_in.get(self.part, ()) and (found := matching(values, pattern)).any():
                self._saw(key, values[int(found.argmax())].as_py())

    def _iso_dates(self, values: Texts, rest: Mask) -> Mask:
        found = rest & matching(values, f"{ISO_DATE}(?:[ T]{ISO_TIME})?") if rest.any() else rest.copy()
        if not found.any():
            return found
        if pc.max(pc.binary_length(values.filter(found))).as_py() > len("2024-01-31"):
            self.seen["no zone"] = ""
        try:
            seconds = values.filter(found).cast(pa.timestamp("s")).cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            seconds = None
        if seconds is None or seconds.min() < -62_135_596_800:
            self.seen["invalid date"] = ""
            return np.zeros(len(values), dtype=bool)
        if (seconds % 86_400).any():
            self.seen["time"] = ""
        return found

    def _kind(self, cell: str) -> str:
        bare = cell.lstrip(NATIVE)
        if bare in MARKERS or bare.lower() in AMONG_VALUES:
            kind = "marker" if bare in MARKERS else "vague"
        elif is_boolean(cell):
            kind = "boolean"
        elif number := parse_number(cell):
            self._saw("formatted", cell)
            self.units.add(number.unit)
            if number.ambiguous:
                self._saw("open,", cell)
            elif number.point != number.comma:
                self._saw("decimal." if number.point else "decimal,", cell)
            return "number"
        elif not is_plain(cell) and (moment := parse_date(cell)):
            self._saw("spelled date", cell)
            either = moment.day_first or moment.month_first
            assert either is not None
            if moment.ambiguous:
                self._saw("open dotted" if "." in cell[:3] else "open date", cell)
            elif moment.day_first != moment.month_first:
                self._saw("day_first" if moment.day_first else "month_first", cell)
            marks = {
                "zone": moment.zoned,
                "no zone": moment.timed and not moment.zoned,
                "fraction": either.microsecond,
                "short year": str(either.year) not in cell,
            }
            marks["time"] = either.hour or either.minute or either.second or either.microsecond
            self.seen.update({key: cell for key, value in marks.items() if value and key not in self.seen})
            return "date"
        else:
            kind = "word"
        self._saw(kind, bare)
        return kind
