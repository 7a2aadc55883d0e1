"""Numbers as people write them: `1.234,5`, `$1,200`, `(35)`, `12%`."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import NamedTuple

PLAIN = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

# The convention of a column of whole numbers with a decimal comma, in which a point always groups.
GROUPED = "grouped"

_PLAIN = re.compile(PLAIN)
_CURRENCIES = tuple("$€£¥₹")
_LONGEST = 64
# Full-width digits, thin spaces, and a word processor's minus and apostrophe.
_ASCII = str.maketrans(
    "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e\uff0c\uff0d\uff05\u2212\u2013\xa0\u202f\u2009\u2019",
    "0123456789.,-%--   '",
)
_DRESSED = re.compile(
    r"(?P<bracket>\()?(?P<sign>[+-])?(?:(?P<before>[$€£¥₹]) ?(?P<inner>-)?)?"
    r"(?P<digits>[0-9.,' ]*[0-9]\.?)(?P<exponent>[eE][+-]?[0-9]{1,3})?"
    r"(?P<trailing>-)?(?: ?(?P<after>[%$€£¥₹]))?(?(bracket)\))"
)
# India groups by two above the thousands.
_WITH_POINT = re.compile(
    r"([0-9]*|[1-9][0-9]{0,2}([, '])[0-9]{3}(?:\2[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
    r"(?:\.([0-9]*))?"
)
_WITH_COMMA = re.compile(r"([0-9]*|[1-9][0-9]{0,2}([. '])[0-9]{3}(?:\2[0-9]{3})*)(?:,([0-9]+))?")
_NO_MARKS = str.maketrans("", "", ".,' ")


class Numeral(NamedTuple):
    """A cell's plain spelling under each decimal mark. None where that mark makes no number of it."""

    point: str | None
    comma: str | None
    unit: str = ""

    @property
    def ambiguous(self) -> bool:
        return None not in (self.point, self.comma) and self.point != self.comma

    def spelled(self, decimal: str | None) -> str | None:
        if not self.ambiguous:
            return self.point or self.comma
        return {".": self.point, ",": self.comma}.get(decimal or "")


def is_plain(cell: str) -> bool:
    return _PLAIN.fullmatch(cell) is not None


def parse_number(cell: str) -> Numeral | None:
    # A spreadsheet's accounting format.
    if cell[:1] in _CURRENCIES and (amount := cell[1:].strip())[:1] in ("-", "("):
        cell = f"{cell[0]}0" if amount == "-" else f"({cell[0]}{amount[1:]}" if amount[0] == "(" else cell
    match = (
        _DRESSED.fullmatch(cell if cell.isascii() else cell.translate(_ASCII))
        if len(cell) < _LONGEST
        else None
    )
    if match is None:
        return Numeral(cell, None) if is_plain(cell) else None
    signs = [mark for mark in match.group("bracket", "sign", "inner", "trailing") if mark]
    if len(signs) > 1 or (match["before"] and match["after"]):
        return None
    sign, unit = "-" if signs and signs != ["+"] else "", match["before"] or match["after"] or ""
    spellings: list[str | None] = []
    for form in (_WITH_POINT, _WITH_COMMA):
        if (parts := form.fullmatch(match["digits"])) is None:
            spellings.append(None)
            continue
        whole, fraction = parts[1].translate(_NO_MARKS) or "0", f".{parts[3]}" if parts[3] else ""
        plain = f"{sign}{whole}{fraction}{match['exponent'] or ''}"
        # A spreadsheet stores 12% as 0.12, and writes 12% to a CSV file.
        spellings.append(format(Decimal(plain).scaleb(-2), "f") if unit == "%" else plain)
    return Numeral(spellings[0], spellings[1], unit) if any(spellings) else None
