"""Goes through a table's labelled rows once, and says what a model can make of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..dataset.read_options import Reading
from ..dataset.target import LabelCounts
from ..reader.table import Batch, Table
from .feature_schema import dates_as_numbers, free_text, schema_of, unusable
from .profiling import Profiler
from .quality_checks import findings, leaks_of, profile_of
from .target_order import is_ordered


class TargetAnalysis:
    def __init__(self, table: Table, target: str, drop: Sequence[str] = (), key: str | None = None) -> None:
        """Names must be exact. Raises InputError if a column that is needed is ambiguous."""
        self._table, self._key = table, key
        self.features = [name for name in table.columns if name != target and name not in drop]
        for name in (target, *self.features):
            if (doubt := table.columns[name].unsettled) and name != key:
                raise doubt
        self.labels = LabelCounts(target, table.columns[target].type, table.columns[target].strays)
        self._profiler = Profiler(table.columns)

    def labelled(self) -> Iterator[Batch]:
        """The rows that have a target."""
        for batch in self._table.batches():
            target = batch.cells[self.labels.name]
            kept = batch.where(rows := target.filled())
            self.labels.add(target.values.to_pylist(), target.where(rows).counts().tolist())
            self._profiler.add(kept.cells)
            yield kept

    def conclusions(self, reading: Reading, *, as_series: bool = False) -> dict[str, Any]:
        """Once `labelled` has run to its end. Of series, every column that the spec names is used."""
        labels, profiler = self.labels, self._profiler
        labels.check_rows()
        sample = profiler.sample()
        if as_series:
            return {
                "schema": schema_of(profiler, reading, labels.name, self.features, ()),
                "notes": list(self._table.notes),
                "findings": {},
                "profile": profile_of(profiler, sample, [labels.name, *self.features]),
            }
        offered = [name for name in self.features if name != self._key]
        unused, why = unusable(profiler, sample, offered)
        usable = [name for name in offered if name not in unused]
        notes = [*self._table.notes, *dates_as_numbers(profiler, sample, usable)]
        if unlabelled := self._table.rows - labels.rows:
            rows = "1 row has" if unlabelled == 1 else f"{unlabelled:,} rows have"
            notes.append(f"{rows} no {labels.name!r} and {'was' if unlabelled == 1 else 'were'} left out.")
        prose = free_text(profiler, sample, usable)
        # Its values hardly repeat, and nor do pictures, so they have no distribution to compare.
        usable = [name for name in usable if name not in prose and profiler.columns[name].declared != "image"]
        if labels.may_be_codes:
            labels.is_ordered = is_ordered(sample[usable], sample[labels.name])
        leaks = leaks_of(profiler, sample, labels, usable, prose)
        return {
            "schema": schema_of(profiler, reading, labels.name, self.features, unused, prose),
            "notes": notes,
            "unused_notes": why,
            "findings": findings(profiler, sample, labels, usable, leaks),
            "leaks": leaks.columns,
            "proven_leaks": list(leaks.proven),
            "profile": profile_of(profiler, sample, [labels.name, *usable]),
        }
