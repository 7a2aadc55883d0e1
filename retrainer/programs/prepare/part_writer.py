"""Splits and writes a batch of rows in bulk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from ..dataset.split_hash import hashed_spelling, positions
from ..portable.cells.canonical import folded
from ..reader.arrays import Cells, Texts, mapped, matching

# Numbers, dates and codes that `canonical` would only put in lower case.
_ALREADY_CANONICAL = (
    r"-?[1-9][0-9]{0,11}(?:\.[0-9]{0,14}[1-9])?|-?0\.[0-9]{0,19}[1-9]"
    r"|[0-9a-z]*[0-9]-[0-9a-z-]+|[a-z][a-z_-]*[0-9][0-9a-z_-]*"
)


def batch_positions(batch: Mapping[str, Cells], columns: Sequence[str]) -> npt.NDArray[np.float64]:
    """The same as `split_hash.row_positions`."""
    parts = []
    for name in sorted(columns, key=folded):
        values, codes = batch[name]
        if len(codes) < len(values):
            values, codes = values.take(codes), np.arange(len(codes), dtype=np.int32)
        values = pc.ascii_lower(values)
        spelled, slow = (
            pc.binary_join_element_wise('"', values, '"', ""),
            ~matching(values, _ALREADY_CANONICAL),
        )
        if slow.any():
            others = pa.array(map(hashed_spelling, values.filter(slow).to_pylist()), pa.string())
            spelled = pc.replace_with_mask(spelled, pa.array(slow), others)
        parts.append(spelled.take(codes))
    return positions(pc.binary_join_element_wise(*parts, ",").cast(pa.binary()).to_pylist())


def write_header(file: IO[bytes], names: Sequence[str]) -> None:
    write_rows(file, [Cells(pa.array([name]), np.zeros(1, np.int32)) for name in names])


def write_rows(file: IO[bytes], columns: Sequence[Cells]) -> None:
    """As UTF-8 CSV. Arrow's own writer would quote every cell, which simple scripts trip over."""
    quoted = [_as_cells(values, alone=len(columns) == 1).take(codes) for values, codes in columns]
    if len(lines := pc.binary_join_element_wise(*quoted, ",")):
        file.write(_joined(lines, "\n"))
        file.write(b"\n")


def _as_cells(values: Texts, *, alone: bool) -> Texts:
    if alone:
        # A row's only cell is quoted even when blank, or it would be an empty line.
        return mapped(values, _quoted, unless=r'[^",\n]+')
    text = _joined(values, "").to_pybytes()
    return mapped(values, _quoted, unless=r'[^",\n]*') if any(mark in text for mark in b'",\n') else values


def _joined(values: Texts, separator: str) -> Any:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), separator)[0].as_buffer()


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
