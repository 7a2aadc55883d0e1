"""Reads the prediction log a chunk at a time, and sorts its rows by period and version on disk."""

from __future__ import annotations

import json
import pickle
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..common.clean_csv import chunks_as_text, header_of
from ..common.errors import InputError
from ..scoring.prediction_log import FORMAT, FORMAT_COLUMN, TIME, VERSION

# pandas' names. A week ends on Sunday.
FREQUENCIES = {"day": "D", "week": "W", "month": "M"}
_CHUNK_CELLS = 300_000
_DAMAGE = (EOFError, OSError, zlib.error, UnicodeError, pd.errors.ParserError, pd.errors.EmptyDataError)


class SortedLog:
    """`problems` counts the `damaged` files and lines, and the `undated` rows."""

    def __init__(self, scratch: Path, period: str, clock: str | None) -> None:
        self._scratch, self._frequency, self._clock = scratch, FREQUENCIES[period], clock
        self.problems: Counter[str] = Counter()
        # Each period's first day, and a version.
        self.groups: set[tuple[str, int]] = set()

    def add(self, file: Path) -> None:
        try:
            for chunk in self._chunks(file):
                self._sort(chunk)
        except FileNotFoundError:
            # It has expired meanwhile.
            return
        except _DAMAGE:
            self.problems["damaged"] += 1

    def chunks(self, start: str, version: int) -> Iterator[pd.DataFrame]:
        with self._file(start, version).open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    def _sort(self, rows: pd.DataFrame) -> None:
        if not {FORMAT_COLUMN, VERSION, TIME} <= set(rows.columns):
            self.problems["damaged"] += 1
            return
        if (found := int(rows[FORMAT_COLUMN].max())) > FORMAT:
            cause = f"The prediction log has format {found}, and this release reads up to {FORMAT}."
            raise InputError(cause, "Upgrade retrainer.")
        cells = rows.get(self._clock or TIME, pd.Series("", index=rows.index))
        moments = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
        self.problems["undated"] += int(moments.isna().sum())
        starts = moments.dt.to_period(self._frequency).dt.start_time
        for (start, version), group in rows.groupby([starts, VERSION]):
            self.groups.add(name := (f"{start:%Y-%m-%d}", int(str(version))))
            with self._file(*name).open("ab") as file:
                pickle.dump(group, file)

    def _chunks(self, file: Path) -> Iterator[pd.DataFrame]:
        if file.suffix != ".jsonl":
            yield from chunks_as_text(file, _CHUNK_CELLS // len(header_of(file)))
            return
        rows: list[dict[str, str]] = []
        with file.open("rb") as lines:
            for line in filter(bytes.strip, lines):
                rows += self._rows_in(line)
                if rows and len(rows) * len(rows[0]) >= _CHUNK_CELLS:
                    yield pd.DataFrame(rows).fillna("")
                    rows = []
        if rows:
            yield pd.DataFrame(rows).fillna("")

    def _rows_in(self, line: bytes) -> list[dict[str, str]]:
        try:
            return [row for row in json.loads(line)["data"] if row[FORMAT_COLUMN]]
        except (ValueError, KeyError, TypeError):
            self.problems["damaged"] += 1
            return []

    def _file(self, start: str, version: int) -> Path:
        return self._scratch / f"{start}-{version}"
