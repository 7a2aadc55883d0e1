"""What the text of one cell means."""

import re
from decimal import Decimal, DecimalException

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_ZERO_PADDED = re.compile(r"0[0-9]+")

BLANK_MARKERS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"})

# Part of the split's format: a change here moves rows between the training part and the holdout.
_CANONICAL_BLANKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?"})


def is_number(cell: str) -> bool:
    """Whether the cell is a quantity. `007` is a code, not a quantity."""
    return bool(_NUMBER.fullmatch(cell)) and not _ZERO_PADDED.fullmatch(cell)


def is_boolean(cell: str) -> bool:
    return cell.lower() in ("true", "false")


def canonical(cell: str) -> str:
    """One spelling per value, so that `1`, `1.0` and `1e0` hash and compare alike."""
    lowered = cell.lower()
    if lowered in _CANONICAL_BLANKS:
        return ""
    if is_boolean(cell):
        return lowered
    return _canonical_number(cell)


def canonical_label(cell: str) -> str:
    """Like `canonical`, but a label such as `None` stays a label."""
    return cell.lower() if is_boolean(cell) else _canonical_number(cell)


def _canonical_number(cell: str) -> str:
    if not _NUMBER.fullmatch(cell):
        return cell
    try:
        number = Decimal(cell).normalize()
    except DecimalException:
        return cell
    if not number:
        return "0"
    return format(number, "f") if abs(number.adjusted()) < 30 else str(number)


def folded(name: str) -> str:
    """A column name without the case and spacing that people vary."""
    return " ".join(name.split()).casefold()
