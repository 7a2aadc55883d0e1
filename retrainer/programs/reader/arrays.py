"""Works on Arrow arrays of text: in bulk where a pattern is enough, and in Python for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from ..portable.cells.numerals import PLAIN
from ..portable.cells.reading import DeclaredBlanks
from .rows import NATIVE

# Arrow has no type annotations.
Texts = Any
Mask = npt.NDArray[np.bool_]


class Cells(NamedTuple):
    """A column of one batch: its values, and for each row the position of its own."""

    values: Texts
    codes: npt.NDArray[np.int32]

    def counts(self) -> npt.NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self.values))

    def spread(self) -> Texts:
        return self.values.take(self.codes)

    def filled(self) -> Mask:
        """The rows whose cell is not blank."""
        return filled(self.values)[self.codes]

    def where(self, rows: Mask) -> Cells:
        return Cells(self.values, self.codes[rows])


def flags(result: Any) -> Mask:
    return np.asarray(result.to_numpy(zero_copy_only=False), dtype=bool)


def filled(values: Texts) -> Mask:
    return flags(pc.not_equal(values, ""))


def matching(values: Texts, pattern: str) -> Mask:
    return flags(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def among(values: Texts, known: Iterable[str]) -> Mask:
    return flags(pc.is_in(values, pa.array(list(known), pa.string())))


def declared_blank(values: Texts, blanks: DeclaredBlanks) -> Mask:
    """Whether each value is `in` the blanks."""
    if not blanks.texts:
        return np.zeros(len(values), dtype=bool)
    found = among(values, blanks.texts)
    if blanks.numbers:
        plain = pc.utf8_ltrim(values, NATIVE)
        found = found | np.isin(floats(plain, matching(plain, PLAIN)), blanks.numbers)
    return found


def mapped(values: Texts, function: Callable[[str], str], *, unless: str) -> Texts:
    """Applies `function` to each value that does not match the pattern `unless`."""
    todo = ~matching(values, unless)
    if not todo.any():
        return values
    changed = pa.array([function(value) for value in values.filter(todo).to_pylist()], pa.string())
    return pc.replace_with_mask(values, pa.array(todo), changed)


def quantities(cells: Cells, kind: str) -> npt.NDArray[np.float64]:
    """For each value of a column of numbers or dates: itself, or its seconds since 1970. NaN for a blank."""
    present = filled(cells.values)
    if kind == "number":
        return floats(cells.values, present) + 0.0
    seconds = np.full(len(present), np.nan)
    seconds[present] = cells.values.filter(present).cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6
    return seconds


def blanked(values: Texts, mask: Mask) -> Texts:
    return pc.if_else(pa.array(mask), "", values) if mask.any() else values


def floats(values: Texts, present: Mask) -> npt.NDArray[np.float64]:
    """The plain numbers that `present` points to, and NaN for the rest."""
    numbers = np.full(len(values), np.nan)
    numbers[present] = values.filter(present).cast(pa.float64()).to_numpy()
    return numbers
