"""A dataset's `schema.json`: how each column was read in training. A bundled model carries it too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from .reading import ColumnReading, DeclaredBlanks


@dataclass(frozen=True)
class Schema:
    """Each field is a key of the file. Its default is what a file that lacks the key means."""

    features: Sequence[str] = ()
    # Identifiers and constants, which a bundled trainer leaves out.
    unused: Sequence[str] = ()
    # Of the features and the target.
    types: Mapping[str, str] = field(default_factory=dict)
    # Where `pandas.read_csv` gives a script text. A batch of rows may by chance look like numbers.
    text: Sequence[str] = ()
    # Declared as text, so NA and None are values.
    verbatim: Sequence[str] = ()
    # Declared as categories.
    categories: Sequence[str] = ()
    # Where `pandas.read_csv` gives a script integers. None if that was not recorded.
    integers: Sequence[str] | None = None
    # The numbers that are seconds. None if that was not recorded.
    durations: Sequence[str] | None = None
    free_text: Sequence[str] = ()
    # Their cells are the names of stored pictures.
    images: Sequence[str] = ()
    lists: Sequence[str] = ()
    # Those that were lists in their files too, and not text that looks like one.
    typed_lists: Sequence[str] = ()
    # For each column of dates, how much of the time is written, and whether all had a zone, or none.
    clocks: Mapping[str, str] = field(default_factory=dict)
    zones: Mapping[str, bool | None] = field(default_factory=dict)
    na_values: Sequence[str] = ()
    # Each column's own decimal mark or order of day and month, and then those for the columns without one.
    conventions: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Schema:
        """Opens the JSON of any release. The earliest has no types, and lists only the columns of text."""
        stored = {"types": dict.fromkeys(stored.get("text", ()), "text"), **stored}
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def reading(self, name: str, kind: str | None = None) -> ColumnReading:
        """`kind` is a type in place of the column's own."""
        kind = kind or self.types.get(name)
        return ColumnReading(
            name,
            kind,
            convention=self.conventions.get(name) or self.usual_convention(kind),
            blanks=self._blanks,
            verbatim=name in self.verbatim,
            is_duration=None if self.durations is None else name in self.durations,
            clock=self.clocks.get(name, ""),
            zoned=self.zones.get(name),
        )

    def usual_convention(self, kind: str | None) -> str | None:
        return self.date_order if kind == "date" else self.decimal

    def holds_floats(self, name: str) -> bool:
        """Whether `pandas.read_csv` gave a script floats, as it does for whole numbers with a blank."""
        return self.types.get(name) == "number" and self.integers is not None and name not in self.integers

    @cached_property
    def _blanks(self) -> DeclaredBlanks:
        return DeclaredBlanks(self.na_values)
