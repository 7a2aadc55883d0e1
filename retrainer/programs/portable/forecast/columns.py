"""The columns of a panel, and how their cells become the numbers that a `Panel` holds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..cells.canonical import matched
from ..cells.dates import EPOCH
from ..cells.frames import AS_TRAINED
from ..cells.reading import CellError, ColumnReading
from ..cells.schema import Schema
from ..raw_rows import categories_in, numbers_in, read
from .frequency import Frequency
from .panel import SERIES, TICK, VALUE

# The key of a dataset's `schema.json` that holds the fields of `SeriesColumns`.
FORECASTING = "forecasting"
# Between the cells of a series' name.
_JOINT = "\x1f"


@dataclass(frozen=True)
class SeriesColumns:
    """Names exactly as the training data has them.

    Attributes:
        schema: How each column is read.
        target: The column to forecast.
        time: The column of times.
        ids: The columns that name a series. Empty for a single series.
        known: The columns that are known for the future.
        horizon: How many rows of a series one forecast has.
        frequency: That of the times.
        codes: The ids in which 042 is not 0042.
        categories: For each known column of text, its values in the order of their numbers.
    """

    schema: Schema
    target: str
    time: str
    ids: Sequence[str]
    known: Sequence[str]
    horizon: int
    frequency: Frequency
    codes: Sequence[str] = ()
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> SeriesColumns:
        """From a dataset's `schema.json`."""
        own = stored[FORECASTING]
        return cls(Schema.of(stored), **own | {"frequency": Frequency(**own["frequency"])})

    @property
    def key(self) -> list[str]:
        return [*self.ids, self.time]

    def with_categories(self, rows: pd.DataFrame, most: int | None = None) -> SeriesColumns:
        """The commonest values in these rows. A blank is a value, as where a column names holidays."""
        texts = [name for name in self.known if self.schema.types[name] == "text" and name in rows]
        counts = {name: pd.Series(self._texts(rows, name, name)).value_counts() for name in texts}
        return replace(self, categories={name: list(each.index[:most]) for name, each in counts.items()})

    def read(self, rows: pd.DataFrame) -> pd.DataFrame:
        """What a `Panel` takes. An absent target or known column is blank."""
        found = matched([*self.key, self.target, *self.known], rows.columns.tolist())
        if missing := [name for name in self.key if name not in found]:
            raise CellError(f"A forecast needs columns that the rows lack: {missing}.")
        times = self.numbers(rows, self.time, found[self.time])
        if np.isnan(times).any():
            raise CellError(f"Column {self.time!r} holds no time in {np.isnan(times).sum():,} of the rows.")
        if not (is_open := self.frequency.is_open(times)).all():
            day = self.frequency.spelled(times[~is_open][0])
            raise CellError(f"There is a row for {day}, on a day of the week that the series do not have.")
        labels: dict[Any, str] = dict(
            zip([VALUE, *range(len(self.known))], [self.target, *self.known], strict=True)
        )
        numbers = {
            label: self.numbers(rows, name, found[name]) if name in found else math.nan
            for label, name in labels.items()
        }
        return pd.DataFrame({SERIES: self.names(rows, found), TICK: self.frequency.ticks(times), **numbers})

    def names(self, rows: pd.DataFrame, found: Mapping[str, str]) -> Any:
        """Of each row's series."""
        names = np.full(len(rows), "", object)
        for place, name in enumerate(self.ids):
            cells = self._texts(rows, name, found[name])
            if blanks := np.count_nonzero(cells == ""):
                raise CellError(
                    f"Column {name!r} names no series in {blanks:,} of the rows. "
                    "If NA or the like is a name, set the column to text in data.types."
                )
            names = names + _JOINT + cells if place else cells
        return names

    def numbers(self, rows: pd.DataFrame, name: str, called: str) -> Any:
        reading = self._reading(rows, name)
        if reading.type == "number":
            return numbers_in(reading, rows[called])
        if reading.type == "date":
            return read(reading, rows[called], lambda moment: moment and (moment - EPOCH).total_seconds())
        if reading.type == "boolean":
            return read(reading, rows[called])
        known = pd.Index(np.array(self.categories.get(name, ()), object))
        # Any other value gets the number after theirs. A blank that is not among them is missing.
        places = known.get_indexer(texts := self._texts(rows, name, called))
        return np.where((places < 0) & (texts == ""), np.nan, places % (len(known) + 1))

    def describe(self, row: Mapping[Any, Any]) -> str:
        """A series, from one of its rows as that was given."""
        found = matched(self.ids, list(row.keys()))
        return ", ".join(f"{name} {str(row[found[name]])[:60]}" for name in self.ids) or self.target

    def _texts(self, rows: pd.DataFrame, name: str, called: str) -> Any:
        reading = self._reading(rows, name)
        if reading.type in ("date", "boolean"):
            return read(reading, rows[called], str, object)
        kind = "code" if name in self.codes else "text" if reading.verbatim else "category"
        return categories_in(replace(reading, type="text"), rows[called], kind)

    def _reading(self, rows: pd.DataFrame, name: str) -> ColumnReading:
        reading = self.schema.reading(name)
        return reading.of_prepared_cells() if rows.attrs.get(AS_TRAINED) else reading


def prepared(rows: pd.DataFrame) -> pd.DataFrame:
    """Marks rows whose cells the reader has already spelled."""
    rows.attrs[AS_TRAINED] = True
    return rows
