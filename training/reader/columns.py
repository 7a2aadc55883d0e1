"""Decides each column's type and conventions from its survey, and gives its cells one spelling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow.compute as pc

from ..cells import folded, name_key
from ..errors import InputError, listed
from ..portable.dates import date_of_number, parse_date
from ..portable.markers import AMONG_VALUES, MARKERS
from ..portable.numerals import PLAIN, is_plain, parse_number
from .arrays import Cells, Texts, among, blanked, floats, mapped, matching
from .notes import Notes
from .rows import NATIVE
from .settings import ColumnType, DateOrder, DecimalMark, DeclaredType, Purpose, Reading
from .survey import ISO_DATE, ISO_TIME, Declared, Survey

_KEEP = "To keep them as written, set the column to text in data.types."
_ANSWERS = ({"yes", "no"}, {"y", "n"}, {"t", "f"})
_BOOLEANS = {"true": "True", "false": "False", "1": "True", "0": "False", "yes": "True", "no": "False"}


@dataclass
class Column:
    name: str
    type: ColumnType
    declared: DeclaredType | None = None
    # The conventions that its cells were read by, where they needed one.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # Its numbers or dates are not as the file has them.
    respelled: bool = False
    # Why it cannot be read until the spec says more. It is then text, as written.
    unsettled: InputError | None = None
    # A few of the words that keep it from being numbers.
    strays: list[str] = field(default_factory=list)
    # Some cell is neither a number, a boolean nor a blank.
    has_words: bool = False
    # Cells other than the usual markers may become blank.
    loses_cells: bool = False
    clock: str = ""
    answers: dict[str, str] = field(default_factory=dict)

    def spelled(self, values: Texts) -> Texts:
        """Cells of its type in their one spelling. Others are as written."""
        if self.type == "number" and self.respelled:
            values = mapped(
                values,
                self._number,
                unless=f"{NATIVE}.*|-?[0-9]*" + ("" if self.decimal == "," else f"|{PLAIN}"),
            )
        values = pc.utf8_ltrim(values, NATIVE)
        if self.type == "date":
            return mapped(values, self._date, unless="" if self.respelled else self._valid)
        if self.type == "boolean":
            return mapped(values, lambda cell: _BOOLEANS.get(cell.lower(), cell), unless="True|False")
        if self.answers:
            return mapped(values, lambda cell: self.answers.get(cell, cell), unless="")
        return values

    def with_blanks(self, written: Texts, spelled: Texts, declared: Declared) -> Texts:
        blank = declared.find(written) | declared.find(spelled)
        if self.type != "text":
            valid = matching(spelled, self._valid)
            if self.type == "number":
                valid &= abs(floats(spelled, valid)) < float("inf")
            blank |= ~valid
        elif self.declared != "text":
            blank |= among(spelled, MARKERS)
        return blanked(spelled, blank)

    def report_losses(self, written: Cells, declared: Declared, notes: Notes) -> None:
        """Counts the cells that become blank for being declared so, or for not being of the type."""
        spelled, counts = self.spelled(written.values), written.counts()
        marked = declared.find(written.values) | declared.find(spelled)
        if marked.any():
            notes.add(self.name, "read {cells} in data.na_values as blank", count=int(counts[marked].sum()))
        lost = matching(self.with_blanks(written.values, spelled, declared), "") & ~marked
        lost &= ~among(pc.utf8_lower(pc.utf8_ltrim(written.values, NATIVE)), {"", *AMONG_VALUES})
        if lost.any():
            notes.add(
                self.name,
                f"read {{cells}} as blank, for holding no {self.type}",
                example=listed(written.values.filter(lost)[:3].to_pylist()),
                count=int(counts[lost].sum()),
                remedy="" if self.declared else _KEEP,
            )

    @property
    def _valid(self) -> str:
        clock = {"": "", "seconds": f" {ISO_TIME}", "microseconds": rf" {ISO_TIME}\.[0-9]{{6}}"}[self.clock]
        return {"number": PLAIN, "boolean": "True|False"}.get(self.type) or ISO_DATE + clock

    def _number(self, cell: str) -> str:
        number = parse_number(cell)
        return (number.spelled(self.decimal) if number else None) or cell

    def _date(self, cell: str) -> str:
        if self.declared and is_plain(cell):
            moment = date_of_number(float(cell))
        else:
            moment = parsed.under(self.date_order) if (parsed := parse_date(cell)) else None
        if moment is None:
            # It may have a date's shape, as February 30 has.
            return cell and f"{cell} "
        return moment.isoformat(" ", self.clock) if self.clock else moment.date().isoformat()


def decide(
    surveys: Mapping[str, Survey], reading: Reading, purpose: Purpose, notes: Notes, *, commas: bool
) -> dict[str, Column]:
    """`commas` says that commas separate the cells, so that a decimal comma is unlikely."""
    declared = {name_key(name): kind for name, kind in reading.types.items()}
    exact = set(map(name_key, purpose.exact))
    columns = {
        name: _typed(name, survey, declared.get(name_key(name)), exact=name_key(name) in exact)
        for name, survey in surveys.items()
    }

    def shown(kind: str, *keys: str) -> set[str]:
        return {
            key for name in columns if columns[name].type == kind for key in keys if key in surveys[name].seen
        }

    marks, orders = shown("number", "decimal.", "decimal,"), shown("date", "day_first", "month_first")
    for name, column in columns.items():
        survey = surveys[name]
        if column.type == "number":
            _settle_number(column, survey, reading, purpose, marks, notes, commas=commas)
        elif column.type == "date":
            _settle_date(column, survey, reading, purpose, orders, notes)
        if column.unsettled:
            column.type, column.respelled = "text", False
        elif column.type == "text":
            _settle_text(column, survey, notes)
        counts = survey.counts
        kinds = ["word", "date", "vague"] + (["boolean"] if counts["number"] else [])
        wordy = "formatted" in survey.seen or any(counts[kind] for kind in kinds)
        column.has_words = column.type == "date" or (column.type == "text" and wordy)
        _report_blanks(column, survey, notes)
    return columns


def _typed(name: str, survey: Survey, declared: DeclaredType | None, *, exact: bool) -> Column:
    if declared:
        return Column(name, "text" if declared == "category" else declared, declared)
    counts, seen = survey.counts, survey.seen
    filled = sum(counts[kind] for kind in ("number", "date", "boolean", "word"))
    kinds: tuple[ColumnType, ...] = ("number", "date", "boolean")
    kind = max(kinds, key=counts.__getitem__)
    strays = filled - counts[kind]
    # One word among many different numbers is a slip. Among a few, such as 0, 1, 2 and 3+, it is a category.
    slips = not exact and survey.variety > 10 and strays <= max(1, filled / 100)
    is_code = "padded" in seen and not {"decimal.", "decimal,", "native"} & seen.keys()
    if (
        counts[kind]
        and (not strays or slips)
        and not (kind == "number" and (is_code or len(survey.units - {""}) > 1))
    ):
        return Column(name, kind)
    mostly = kind != "boolean" and 0 < strays <= 0.2 * filled and not is_code
    words = [cell for cell in survey.spellings if cell.lower() not in AMONG_VALUES]
    return Column(name, "text", strays=words[:3] if mostly else [])


def _settle_number(
    column: Column,
    survey: Survey,
    reading: Reading,
    purpose: Purpose,
    marks: set[str],
    notes: Notes,
    *,
    commas: bool,
) -> None:
    seen, name = survey.seen, column.name
    own = {key for key in ("decimal.", "decimal,") if key in seen}
    doubtful = seen.get("open,") or seen.get("open.")
    found = next(iter(own))[-1] if len(own) == 1 else reading.decimal
    if found is None and doubtful:
        if len(marks) == 1 and not (commas and "open," not in seen):
            found = next(iter(marks))[-1]
        elif purpose.decimal and (not commas or "open," in seen):
            found = purpose.decimal
            what = f"read with the decimal mark {found!r}, as in the training data"
            notes.add(name, what, example=repr(doubtful))
        elif "open," in seen:
            column.unsettled = InputError(
                f"Column {name!r} holds numbers such as {doubtful!r}, where the mark may be a decimal mark "
                "or may group thousands.",
                'Set data.decimal to "." or ",", or set the column to text in data.types.',
            )
            return
        elif not commas:
            what = "read the point as a decimal point, though it may group thousands"
            notes.add(name, what, example=repr(doubtful), remedy='data.decimal settles it: "." or ",".')
    column.decimal = "," if found == "," else "." if found else None
    example = seen.get("formatted") or (seen.get("open.") if found == "," else None)
    column.respelled = example is not None
    if example is not None:
        mark = {",": " with a decimal comma", ".": " with a decimal point"}.get(found or "", "")
        percent = ", where 12% is 0.12" if "%" in survey.units else ""
        notes.add(name, f"read as numbers{mark}{percent}", example=repr(example), remedy=_KEEP)


def _settle_date(
    column: Column, survey: Survey, reading: Reading, purpose: Purpose, orders: set[str], notes: Notes
) -> None:
    seen, name = survey.seen, column.name
    own = [key for key in ("day_first", "month_first") if key in seen]
    doubtful = seen.get("open date") or seen.get("open dotted")
    if len(own) == 2 and doubtful:
        column.unsettled = InputError(
            f"Column {name!r} puts the day first in {seen['day_first']!r} and the month first in "
            f"{seen['month_first']!r}, so {doubtful!r} could be either.",
            "Export the dates in one order, or set the column to text in data.types.",
        )
        return
    others = next(iter(orders)) if len(orders) == 1 else None
    # Wherever dates are written with dots, the day comes first.
    by_custom = "day_first" if "open date" not in seen else None
    found = (
        own[0]
        if own
        else (reading.date_order or others or purpose.date_order or by_custom)
        if doubtful
        else None
    )
    if doubtful and not found:
        column.unsettled = InputError(
            f"Column {name!r} holds dates such as {doubtful!r}, where the day or the month may come first.",
            "Set data.date_order to day_first or month_first.",
        )
        return
    column.date_order = "day_first" if found == "day_first" else "month_first" if found else None
    serial = bool(column.declared and survey.counts["number"])
    timed = "time" in seen or (serial and bool({"decimal.", "open.", "native", "long"} & seen.keys()))
    column.clock = "microseconds" if "fraction" in seen else "seconds" if timed else ""
    column.respelled = serial or "spelled date" in seen or "invalid date" in seen
    if example := seen.get(found or "") or doubtful or seen.get("spelled date"):
        order = f", {found.replace('_', ' ')}" if found else ""
        remedy = "data.date_order can say otherwise." if found and not own and not reading.date_order else ""
        zone = ", in UTC" if "zone" in seen else ""
        notes.add(name, f"read as dates{order}{zone}", example=repr(example), remedy=remedy)


def _settle_text(column: Column, survey: Survey, notes: Notes) -> None:
    if column.declared == "text":
        return
    name, counts = column.name, survey.counts
    words = Counter({cell: rows for cell, rows in survey.spellings.items() if cell not in MARKERS})
    if column.strays:
        kind = "numbers" if counts["number"] >= counts["date"] else "dates"
        remedy = "If these mean a blank, add them to data.na_values, or set the column's type in data.types."
        notes.add(name, f"mostly {kind}, but read as text", example=listed(column.strays), remedy=remedy)
    elif not counts["word"] and not column.declared and counts["number"] and not counts["date"]:
        reason = (
            ("leading zeros", repr(survey.seen["padded"]))
            if "padded" in survey.seen
            else ("several units", listed(sorted(survey.units - {""})))
        )
        notes.add(
            name,
            f"kept as text because of {reason[0]}",
            example=reason[1],
            remedy="data.types can make it a number.",
        )
    spellings: dict[str, list[str]] = {}
    for cell, _ in words.most_common():
        spellings.setdefault(folded(cell).rstrip(".").replace("\u2019", "'"), []).append(cell)
    alike = [cells for key, cells in spellings.items() if key and len(cells) > 1]
    if alike and any({cell.lower() for cell in words} <= pair for pair in _ANSWERS):
        column.answers = {cell: cells[0] for cells in alike for cell in cells}
        notes.add(
            name, "read answers that differ only in case as one", example=listed(alike[0], 3), remedy=_KEEP
        )
    elif alike:
        notes.add(name, "some values look alike, but count as different", example=listed(alike[0], 3))


def _report_blanks(column: Column, survey: Survey, notes: Notes) -> None:
    name, counts, seen = column.name, survey.counts, survey.seen
    if "spaces" in seen:
        notes.add(name, "removed spaces round values", example=repr(seen["spaces"][:40]))
    if "invisible" in seen:
        notes.add(
            name,
            "evened out line ends, accents or invisible characters",
            example=ascii(seen["invisible"][:40]),
        )
    kinds = [] if column.declared == "text" else ["marker"] if column.type == "text" else ["marker", "vague"]
    if marked := sum(counts[kind] for kind in kinds):
        example = listed(seen[kind] for kind in kinds if kind in seen)
        notes.add(name, "read {cells} of markers as blank", example=example, count=marked, remedy=_KEEP)
    others = {"number", "date", "boolean", "word"} - {column.type}
    doubtful = column.declared or "huge" in seen or any(counts[kind] for kind in others)
    column.loses_cells = bool(counts["declared"] or (doubtful and column.type != "text"))
