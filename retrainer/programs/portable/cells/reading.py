"""How the cells of one column are read. It is fitted to the training data, and used for all later rows."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from .canonical import is_boolean, tidied
from .dates import date_of_number, parse_date, seconds_in, spelled_date
from .frames import converted, whole
from .markers import AMONG_VALUES, BOOLEANS, MARKERS
from .numerals import GROUPED, is_plain, parse_number
from .spelling import spelling, text_of

_AS_IF_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_HELD = {"number": "numbers", "date": "dates", "boolean": "true or false", "time": "times"}


class CellError(ValueError):
    """A cell may not mean what it would have meant in the training data."""


class DeclaredBlanks:
    """The markers of data.na_values. A number matches however it is spelled."""

    def __init__(self, markers: Sequence[str] = ()) -> None:
        self.texts = {tidied(marker) for marker in markers} - {""}
        numerals = map(parse_number, self.texts)
        self.numbers = [float(each.point or each.comma or 0) for each in numerals if each]

    def __contains__(self, text: str) -> bool:
        return text in self.texts or bool(self.numbers and is_plain(text) and float(text) in self.numbers)


@dataclass
class ColumnReading:
    """The reader spells a file's text with `plain_number` and `moment`. Other rows go through `read`.

    Attributes:
        name: The column's.
        type: number, boolean, date, text, or time: a time of day or a duration among text. With None, each
            cell is whatever it looks like, as it is to `pandas.read_csv`.
        convention: The decimal mark, or the order of day and month, that settles 1,234 or 01/02/2024.
        blanks: The cells that the spec declares to be blank.
        verbatim: It is declared as text, so NA is a value.
        is_duration: Its numbers are seconds, so 02:30:00 is one. None if that was not recorded.
        clock: One of `CLOCKS`, for dates.
        zoned: Whether its times must have a zone, or must have none. None takes both.
    """

    name: str
    type: str | None = None
    convention: str | None = None
    blanks: DeclaredBlanks = field(default_factory=DeclaredBlanks)
    verbatim: bool = False
    is_duration: bool | None = False
    clock: str = ""
    zoned: bool | None = None

    @property
    def expects_raw_cells(self) -> bool:
        """Whether it would refuse or misread a cell that has been read once already."""
        return self.zoned is not None or self.convention in (",", GROUPED)

    def of_prepared_cells(self) -> ColumnReading:
        """For cells that have been read once already: their times have lost the zone, and no point groups."""
        return replace(
            self, zoned=None, convention=None if self.convention in (",", GROUPED) else self.convention
        )

    def plain_number(self, text: str) -> str | None:
        """As 1234.5, with the digits that it has. None if it is no number."""
        if self.is_duration and (seconds := seconds_in(text)) is not None:
            return re.sub(r"\.0$", "", repr(seconds))
        number = parse_number(text)
        return number.spelled("," if self.convention == GROUPED else self.convention) if number else None

    def moment(self, text: str, *, from_number: bool = True) -> datetime | None:
        """In UTC, if it has a zone. `from_number` also takes a number such as 45322 or 20240131."""
        if from_number and is_plain(text):
            return date_of_number(float(text))
        if (written := parse_date(text)) is None:
            return None
        if self.zoned is not None and written.differs_from(self.zoned):
            raise CellError(self.zone_refusal())
        return written.under(self.convention)

    def read(self, cells: Any, convert: Callable[[Any], Any], dtype: Any = object) -> tuple[Any, list[Any]]:
        """An array of what `convert` makes of each cell's value, and the cells that could not be read.

        A value is a number, a boolean, a datetime or text. That of a blank or an unreadable cell is None.
        """
        parse, unreadable = getattr(self._settled_by(cells), f"_{self.type or 'any'}"), []

        def result(cell: Any) -> Any:
            value = None if cell is None else parse(cell)
            if self.blanks.texts and self._is_declared_blank(cell, value):
                value = None
            elif value is None and not _is_blank(cell):
                unreadable.append(cell)
            return convert(value)

        return converted(cells, result, dtype), unreadable

    def plain_date(self, moment: datetime) -> str:
        """As in the prepared data, unless it has more of a time of day than that."""
        clock = self.clock or ("seconds" if any(moment.timetuple()[3:6]) else "")
        return spelled_date(moment, "microseconds" if moment.microsecond else clock)

    def should_hold(self, unreadable: Sequence[Any]) -> str:
        """The start of a sentence about those cells."""
        shown = [text_of(cell)[:40] for cell in unreadable[:3]]
        return f"Column {self.name!r} should hold {_HELD[self.type or '']}, so {shown}"

    def zone_refusal(self) -> str:
        if self.zoned:
            return (
                f"Column {self.name!r} has times with no zone, but the training data's had one. "
                "Add their offset, as in 2024-07-10 11:00-06:00, or Z for UTC."
            )
        return (
            f"Column {self.name!r} has times with a zone, but the training data's had none. "
            "Give them by the training data's clock, with no offset."
        )

    def check_grouping(self, cells: Any) -> None:
        """For a column that held whole numbers such as 1.290.873. pandas reads 670.931 as a fraction."""
        for cell in cells if self.convention == GROUPED else ():
            if isinstance(cell, float) and _AS_IF_GROUPED.fullmatch(str(cell)):
                raise CellError(
                    f"Column {self.name!r} holds {cell}, where by the training data a point groups "
                    "thousands. Give whole numbers, or the cells as text."
                )

    def _settled_by(self, cells: Any) -> ColumnReading:
        """Follows cells that show their own convention, such as 17.25 or 25/12/2024, as a file's do."""
        if not self.convention or cells.dtype.kind != "O":
            return self
        is_date = self.type == "date"
        names = ("day_first", "month_first") if is_date else (".", ",")
        texts = {cell.strip() for cell in cells if isinstance(cell, str)}
        parsed = {text: (parse_date if is_date else parse_number)(text) for text in texts}
        shown = {names[each[0] is None] for each in parsed.values() if each and None in each[:2]}
        if len(shown) == 1 and shown != {"," if self.convention == GROUPED else self.convention}:
            return replace(self, convention=shown.pop())
        if self.convention == "," and not shown and (unclear := [*filter(_AS_IF_GROUPED.fullmatch, texts)]):
            raise CellError(
                f"Column {self.name!r} holds the text {min(unclear)}, where the training data had decimal "
                "commas, so its point may group thousands. Give it as a number, or with a decimal comma."
            )
        return self

    def _number(self, cell: Any) -> float | None:
        """An int if it is written as one."""
        if self.convention in (",", GROUPED):
            self.check_grouping([cell])
            if isinstance(cell, str) and "." in cell:
                cell = self.plain_number(text_of(cell)) or ""
        try:
            number = float(cell)
        except (TypeError, ValueError, OverflowError):
            may_be_seconds = isinstance(cell, timedelta) or self.is_duration is None
            if may_be_seconds and (seconds := seconds_in(cell)) is not None:
                return seconds
            number = float(cell := self.plain_number(text_of(cell)) or "nan")
        if not math.isfinite(number):
            return None
        return int(cell) if number.is_integer() and str(cell).strip("+- ").isdecimal() else number

    def _boolean(self, cell: Any) -> bool | None:
        word = BOOLEANS.get(spelling(cell).lower())
        return word == "True" if word else None

    def _date(self, cell: Any) -> datetime | None:
        return self.moment(" ".join(text_of(cell).split()))

    def _time(self, cell: Any) -> float | None:
        return seconds_in(cell)

    def _text(self, cell: Any) -> str | None:
        text = text_of(whole(cell))
        return text if text and (self.verbatim or text not in MARKERS) else None

    def _any(self, cell: Any) -> Any:
        if is_boolean(text := text_of(cell)):
            return self._boolean(text)
        number = self._number(cell)
        return text if number is None and not _is_blank(text) else number

    def _is_declared_blank(self, cell: Any, value: Any) -> bool:
        """As it is written, or as the prepared data would spell it."""
        spelled = self.plain_date(value) if isinstance(value, datetime) else value
        return any(each is not None and text_of(each) in self.blanks for each in (cell, spelled))


def _is_blank(cell: Any) -> bool:
    """Among numbers, dates or booleans."""
    return cell is None or not (text := text_of(cell)) or text.lower() in AMONG_VALUES


def are_too_many(unreadable: int, rows: int) -> bool:
    """Whether that many cells of a column are more than slips, which count as blank."""
    return unreadable == rows > 0 or unreadable > max(1, 0.05 * rows)
