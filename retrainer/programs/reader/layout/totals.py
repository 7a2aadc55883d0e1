"""Tells a table's data from the totals and remarks below it, and from the subtotals between its groups."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ...common.errors import InputError
from ...portable.cells.numerals import PLAIN, parse_number
from ..arrays import Cells, floats, matching
from ..column_types.column_stats import ColumnStats
from ..rows import Block, Row
from .header_detection import Header
from .row_classification import kind_of, tidy_row

_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|insgesamt|gesamt(summe|ergebnis)?|average|mean"
    r"|итого|合计|合計)"
    r"( \(.*\)| général| general)?:?",
    re.IGNORECASE,
)
_REMARK = re.compile(
    r"#|```|\*|©|\(.* .*\)$|(sources?|notes?|generated|exported|created|printed|copyright|end of)\b.* "
    r"|[0-9,.]+ (rows?|records?)",
    re.IGNORECASE,
)
_MAYBE_TOTAL = re.compile(r"(?i)(grand )?total\b.*|.* total|all|overall|sum of .*")

_SUBTOTAL = r"(?i:(.* )?((sub-?|sous-)?total(s|e)?|(zwischen)?summe|ergebnis|sum)(:| .*)?)"


def footer_start(held: Block, earlier: Block, heading: Header, set_apart: set[int], *, scoring: bool) -> int:
    """Where in `held` the footer begins. `set_apart` holds the lines that follow an empty one."""
    lines = [line for line, _ in held]
    if not held or not (set_apart.intersection(lines) or _may_be_a_footer(tidy_row(held[-1][1]), heading)):
        return len(held)
    rows = [tidy_row(row) for _, row in (*earlier, *held)]
    width, end = len(heading.names), len(held)
    while end > 0 and len(earlier) + end > 1 and width > 1:
        last, above = rows[len(earlier) + end - 1], rows[: len(earlier) + end - 1]
        apart = [i for i in range(end) if lines[i] in set_apart]
        if _is_total(last, above, heading, scoring) or (
            _is_remark(last, width) and _is_said(last, width, scoring)
        ):
            end -= 1
        elif apart and all(_is_remark(row, width) for row in rows[len(earlier) :][apart[-1] : end]):
            end = apart[-1]
        else:
            break
    return end


def _may_be_a_footer(row: Row, heading: Header) -> bool:
    """A quick look at the last row alone, which rules out nearly every row of data."""
    label = next(filter(None, row), "")
    labelled = _TOTAL.fullmatch(label) or _MAYBE_TOTAL.fullmatch(label)
    return bool(labelled) or not row[0] or _is_remark(row, len(heading.names))


def _is_remark(row: Row, width: int) -> bool:
    """A sentence by itself, or a label and its value."""
    cells = [cell for cell in row if cell]
    short = len(row) < width or len(cells) < width / 2
    return short and 0 < len(cells) <= 2 and kind_of(cells[0]) == "word"


def _is_said(row: Row, width: int, scoring: bool) -> bool:
    # A short line may be a row that was cut, but one of the full width is not.
    sentence = len(row) >= width and not any(row[1:]) and len(row[0].split()) > 2 and not scoring
    return sentence or _REMARK.match(row[0]) is not None


def _is_total(row: Row, above: list[Row], heading: Header, scoring: bool) -> bool:
    filled = [i for i, cell in enumerate(row) if cell]
    if not filled:
        return False
    if kind_of(row[first := filled[0]]) == "word" and any(
        other[first : first + 1] == [row[first]] for other in above
    ):
        return False
    label, words = row[filled[0]], [i for i in filled if kind_of(row[i]) == "word"]
    sizes = [
        (_size(row[i]), sum(_size(other[i]) for other in above if i < len(other)))
        for i in filled
        if i not in words
    ]
    adds_up = sum(size >= 0.99 * total > 0 for size, total in sizes) > len(sizes) / 2
    if _TOTAL.fullmatch(label) or (adds_up and _MAYBE_TOTAL.fullmatch(label)):
        # A company may be called Total, and a grade Average.
        others = sum(name != "" and i not in heading.typed for i, name in enumerate(heading.names)) - 1
        bare = len(words) - 1 <= max(0, others) / 2
        return filled[0] in heading.typed or (bare and (others > 0 or adds_up or not scoring))
    # With no label, a total shows only by being as large as the rows above it together.
    return adds_up and not words and filled[0] > 0 and len(above) >= 5 and all(other[0] for other in above)


def _size(cell: str) -> float:
    number = parse_number(cell)
    return abs(float(number.point or number.comma or 0)) if number else 0


def with_totals(all_stats: Mapping[str, ColumnStats]) -> list[str]:
    """The columns with a cell such as Subtotal or North Total. A firm may be called that too."""
    label = re.compile(_SUBTOTAL)
    return [name for name, each in all_stats.items() if any(map(label.fullmatch, each.spellings))]


def refuse_subtotals(cells: Mapping[str, Cells], labelled: Sequence[str], numbers: Sequence[str]) -> None:
    """Raises if most rows with such a cell hold the sum of the rows since the one before."""
    for name in labelled:
        marks = np.flatnonzero(matching(cells[name].values, _SUBTOTAL)[cells[name].codes])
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
