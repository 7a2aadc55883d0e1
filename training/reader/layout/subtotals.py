"""Finds the subtotals that a report puts between its groups of rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ...common.errors import InputError
from ...portable.cells.numerals import PLAIN
from ..arrays import Cells, floats, matching
from ..column_types.column_stats import ColumnStats

_LABEL = r"(?i:(.* )?((sub-?|sous-)?total(s|e)?|(zwischen)?summe|ergebnis|sum)(:| .*)?)"


def with_totals(surveys: Mapping[str, ColumnStats]) -> list[str]:
    """The columns with a cell such as Subtotal or North Total. A firm may be called that too."""
    label = re.compile(_LABEL)
    return [name for name, each in surveys.items() if any(map(label.fullmatch, each.spellings))]


def refuse_subtotals(cells: Mapping[str, Cells], labelled: Sequence[str], numbers: Sequence[str]) -> None:
    """Raises if most rows with such a cell hold the sum of the rows since the one before."""
    for name in labelled:
        marks = np.flatnonzero(matching(cells[name].values, _LABEL)[cells[name].codes])
        starts = np.append(0, marks[:-1] + 1)[: len(marks)]
        adding_up = np.zeros(len(marks), int)
        for values, codes in map(cells.__getitem__, numbers):
            amounts = np.nan_to_num(floats(values, matching(values, PLAIN)), posinf=0, neginf=0)[codes]
            sums = np.append(0, np.cumsum(amounts))
            close = np.isclose(sums[marks] - sums[starts], amounts[marks], rtol=1e-3, atol=0)
            adding_up += close & (marks - starts > 1) & (amounts[marks] != 0)
        # One sum may be chance.
        if adding_up.sum() > 1 and 2 * len(found := marks[adding_up > 0]) >= len(marks):
            label = cells[name].values[cells[name].codes[found[0]]].as_py()
            raise InputError(
                f"Rows such as the one with {label!r} in column {name!r} are totals of the rows above.",
                "Remove them, or set data.footer_rows to 0 to read them as data.",
            )
