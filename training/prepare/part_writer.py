"""Splits and writes a batch of rows in bulk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from ..common.cells import folded
from ..dataset.split_hash import positions, spelling
from ..reader.arrays import Cells, mapped, matching

# Numbers, dates and codes that `canonical` would only put in lower case.
_ALREADY_CANONICAL = (
    r"-?[1-9][0-9]{0,11}(?:\.[0-9]{0,14}[1-9])?|-?0\.[0-9]{0,19}[1-9]"
    r"|[0-9a-z]*[0-9]-[0-9a-z-]+|[a-z][a-z_-]*[0-9][0-9a-z_-]*"
)


def batch_positions(batch: Mapping[str, Cells], columns: Sequence[str]) -> npt.NDArray[np.float64]:
    """The same as `splitting.row_positions`."""
    parts = []
    for name in sorted(columns, key=folded):
        values = pc.ascii_lower(batch[name].values)
        quick = pa.array(matching(values, _ALREADY_CANONICAL))
        slow = mapped(values, spelling, unless=_ALREADY_CANONICAL)
        spelled = pc.if_else(quick, pc.binary_join_element_wise('"', values, '"', ""), slow)
        parts.append(spelled.take(batch[name].codes))
    return positions(pc.binary_join_element_wise(*parts, ",").cast(pa.binary()).to_pylist())


def write_header(file: IO[bytes], names: Sequence[str]) -> None:
    write_rows(file, [Cells(pa.array([name]), np.zeros(1, np.int32)) for name in names])


def write_rows(file: IO[bytes], columns: Sequence[Cells]) -> None:
    """As UTF-8 CSV. Arrow's own writer would quote every cell, which simple scripts trip over."""
    # A row's only cell is quoted even when blank, or it would be an empty line.
    bare = r'[^",\n]*' if len(columns) > 1 else r'[^",\n]+'
    quoted = [mapped(values, _quoted, unless=bare).take(codes) for values, codes in columns]
    if lines := pc.binary_join_element_wise(*quoted, ",").cast(pa.binary()).to_pylist():
        file.write(b"\n".join(lines) + b"\n")


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
