"""The spellings by which cells, labels and names are compared. Light to import."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal, DecimalException
from typing import Any

from .markers import HASHED_AS_BLANK
from .numerals import is_plain

_ZERO_PADDED = re.compile(r"0[0-9]+")
_MOMENT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ t]([0-9]{2}:[0-9]{2}:[0-9]{2})(\.[0-9]+)?")
_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None, 0: None}


def is_number(cell: str) -> bool:
    """Whether the cell is a quantity. `007` is a code, not a quantity."""
    return is_plain(cell) and not _ZERO_PADDED.fullmatch(cell)


def is_boolean(cell: str) -> bool:
    return cell.lower() in ("true", "false")


def canonical(cell: str) -> str:
    """One spelling per value, so that `1` and `1.0`, or `Yes` and `YES`, hash alike."""
    plain = folded(cell)
    if moment := _MOMENT.fullmatch(plain):
        clock = moment[2] + (moment[3] or "").rstrip("0").rstrip(".")
        return moment[1] if clock == "00:00:00" else f"{moment[1]} {clock}"
    return "" if plain in HASHED_AS_BLANK else _canonical_number(plain)


def canonical_label(cell: str) -> str:
    """One spelling per number or boolean. Other labels, `None` among them, stay as they are."""
    return cell.lower() if is_boolean(cell) else _canonical_number(cell)


def sorted_classes(labels: Iterable[str]) -> list[str]:
    return sorted(set(labels), key=lambda label: (float(label) if is_number(label) else 0, label))


def typed_classes(classes: Sequence[str]) -> list[Any]:
    """The labels as a model gives them."""
    if all(map(is_boolean, classes)):
        return [each.lower() == "true" for each in classes]
    if not all(map(is_number, classes)):
        return list(classes)
    numbers = [float(each) for each in classes]
    return numbers if any(each % 1 for each in numbers) else [int(Decimal(each)) for each in classes]


def _canonical_number(cell: str) -> str:
    if not is_plain(cell):
        return cell
    try:
        number = Decimal(cell).normalize()
    except DecimalException:
        return cell
    if not number:
        return "0"
    return format(number, "f") if abs(number.adjusted()) < 30 else str(number)


def folded(name: str) -> str:
    """Text without the case, spacing and Unicode forms that people vary."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def matched(wanted: Iterable[str], present: Collection[str]) -> dict[str, str]:
    """For each wanted column that is present, what it is called there, despite case and spacing."""
    found, exact = {name: name for name in wanted}, set(present)
    if exact >= found.keys():
        return found
    alike = {folded(str(name)): name for name in present}
    return {name: name if name in exact else alike[folded(name)] for name in found if folded(name) in alike}


def name_key(name: str) -> str:
    """What a column's name has in common with every spelling of it that a spec may use."""
    return folded(name).replace(" ", "")


def tidied(cell: str) -> str:
    """A cell without the differences that nobody can see."""
    if not cell.isascii() or "\0" in cell:
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE)
    cell = cell.replace("\r\n", "\n").replace("\r", "\n").strip()
    # How an export keeps a spreadsheet from dropping a code's zeros.
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') and cell.count('"') == 2 else cell
