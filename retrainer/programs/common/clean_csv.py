"""Reads a CSV file of our own making, such as a prepared part or a table of predictions, as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..portable.cells.canonical import folded

_CHUNK_CELLS = 1_000_000
_AS_WRITTEN: dict[str, Any] = {"dtype": str, "keep_default_na": False, "skip_blank_lines": False}


def header_of(file: Path) -> list[str]:
    return list(pd.read_csv(file, nrows=0).columns)


def read_as_text(file: Path, columns: list[str] | None = None) -> pd.DataFrame:
    rows: pd.DataFrame = pd.read_csv(file, usecols=columns, **_AS_WRITTEN)
    return rows


def chunks_as_text(file: Path, rows: int, columns: Any = None) -> Iterator[pd.DataFrame]:
    """So many `rows` at a time. `columns` is pandas' `usecols`."""
    with pd.read_csv(file, usecols=columns, chunksize=max(1, rows), **_AS_WRITTEN) as chunks:
        yield from chunks


class CsvTable:
    """Some CSV files as one table of text. A column is found whatever its case and spacing."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self._headers = [{folded(name): name for name in header_of(file)} for file in files]

    def has(self, name: str) -> bool:
        return all(folded(name) in header for header in self._headers)

    def chunks(self, columns: Sequence[str]) -> Iterator[tuple[int, pd.DataFrame]]:
        """Each chunk, with the number of its file."""
        for number, (file, header) in enumerate(zip(self.files, self._headers)):
            names = [header[folded(name)] for name in columns]
            for chunk in chunks_as_text(file, _CHUNK_CELLS // len(names), names):
                yield number, chunk[names].set_axis(list(columns), axis="columns")

    def rows(self, columns: Sequence[str], wanted: Sequence[Any]) -> list[pd.DataFrame]:
        """For each array of row numbers, those rows in that order. The numbers run on from file to file."""
        needed, found, start = np.unique(np.concatenate(wanted)), [], 0
        for _, chunk in self.chunks(columns):
            chunk.index = pd.RangeIndex(start, start + len(chunk))
            found.append(chunk[chunk.index.isin(needed)])
            start += len(chunk)
        table = pd.concat(found)
        return [table.loc[numbers].reset_index(drop=True) for numbers in wanted]


def numbers_of(cells: pd.Series[str]) -> Any:
    """NaN for a cell that is no finite number."""
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64)
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)


def seconds_of(cells: pd.Series[str]) -> Any:
    """Since 1970, and NaN for a blank. A prepared dataset spells its dates in ISO form."""
    moments = np.array(cells.tolist(), dtype="datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")
