"""Decides each column's type from its survey, and reports how it is read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

from ...common.errors import listed
from ...dataset.read_options import ColumnType, DeclaredType, Purpose, Reading
from ...portable.cells.canonical import folded, name_key
from ...portable.cells.markers import AMONG_VALUES, MARKERS
from ..notes import Notes
from .column_stats import ColumnStats
from .locale_formats import settle_conventions
from .normalization import KEEP, Column

_ANSWERS = ({"yes", "no"}, {"y", "n"}, {"t", "f"})


def infer_types(
    surveys: Mapping[str, ColumnStats],
    reading: Reading,
    purpose: Purpose,
    notes: Notes,
    formats: Collection[str],
) -> dict[str, Column]:
    """`formats` describes the files, as in "text with commas"."""
    declared = {name_key(name): kind for name, kind in reading.types.items()}
    exact = set(map(name_key, purpose.exact))
    columns = {
        name: _typed(name, survey, declared.get(name_key(name)), exact=name_key(name) in exact)
        for name, survey in surveys.items()
    }

    settle_conventions(columns, surveys, reading, purpose, notes, formats)
    for name, column in columns.items():
        survey = surveys[name]
        if column.type in ("number", "date") and not column.unsettled:
            (_settle_number if column.type == "number" else _settle_date)(column, survey, notes)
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


def _typed(name: str, survey: ColumnStats, declared: DeclaredType | None, *, exact: bool) -> Column:
    if declared:
        read_as = "text" if declared in ("category", "free_text") else declared
        return Column(name, read_as, verbatim=declared == "text", declared=declared)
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


def _settle_number(column: Column, survey: ColumnStats, notes: Notes) -> None:
    marks = {*column.by_part.values(), column.convention} - {None}
    example = survey.seen.get("formatted") or (survey.seen.get("open.") if "," in marks else None)
    column.respelled = example is not None
    if example is not None:
        mark = {",": " with a decimal comma", ".": " with a decimal point"}.get(column.convention or "", "")
        percent = ", where 12% is 0.12" if "%" in survey.units else ""
        notes.add(column.name, f"read as numbers{mark}{percent}", example=repr(example), remedy=KEEP)


def _settle_date(column: Column, survey: ColumnStats, notes: Notes) -> None:
    seen, found = survey.seen, column.convention
    serial = bool(column.declared and survey.counts["number"])
    timed = "time" in seen or (serial and bool({"decimal.", "open.", "native", "long"} & seen.keys()))
    column.clock = "microseconds" if "fraction" in seen else "seconds" if timed else ""
    column.zones = frozenset(key == "zone" for key in ("zone", "no zone") if key in seen)
    if len(column.zones) > 1:
        notes.add(
            column.name,
            "some times have a zone, and those with none are taken as UTC",
            remedy="If they are local times, add their offset.",
        )
    column.respelled = serial or "spelled date" in seen or "invalid date" in seen
    if example := seen.get(found or "") or seen.get("spelled date"):
        order = f", {found.replace('_', ' ')}" if found else ""
        zone = ", in UTC" if "zone" in seen else ""
        century = ", between 1969 and 2068" if "short year" in seen else ""
        remedy = "data.date_order can say otherwise." if column.assumed else KEEP
        notes.add(column.name, f"read as dates{order}{zone}{century}", example=repr(example), remedy=remedy)


def _settle_text(column: Column, survey: ColumnStats, notes: Notes) -> None:
    column.has_lists = survey.seen.get("word", "").startswith(("[", "{"))
    if column.verbatim:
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
    if total := next((cell for cell in words if re.fullmatch(r"(?i)(grand |sub)?totals?:?", cell)), None):
        notes.add(
            name,
            "rows that may be totals were read as data",
            example=repr(total),
            remedy="If so, remove them.",
        )
    spellings: dict[str, list[str]] = {}
    for cell, _ in words.most_common():
        spellings.setdefault(folded(cell).rstrip(".").replace("\u2019", "'"), []).append(cell)
    alike = [cells for key, cells in spellings.items() if key and len(cells) > 1]
    if alike and any({cell.lower() for cell in words} <= pair for pair in _ANSWERS):
        column.answers = {cell: cells[0] for cells in alike for cell in cells}
        notes.add(
            name, "read answers that differ only in case as one", example=listed(alike[0], 3), remedy=KEEP
        )
    elif alike:
        notes.add(name, "some values look alike, but count as different", example=listed(alike[0], 3))


def _report_blanks(column: Column, survey: ColumnStats, notes: Notes) -> None:
    name, counts, seen = column.name, survey.counts, survey.seen
    if "spaces" in seen:
        notes.add(name, "removed spaces round values", example=repr(seen["spaces"][:40]))
    if "invisible" in seen:
        notes.add(
            name,
            "evened out line ends, accents or invisible characters",
            example=ascii(seen["invisible"][:40]),
        )
    kinds = [] if column.verbatim else ["marker"] if column.type == "text" else ["marker", "vague"]
    if marked := sum(counts[kind] for kind in kinds):
        example = listed(seen[kind] for kind in kinds if kind in seen)
        notes.add(name, "read {cells} of markers as blank", example=example, count=marked, remedy=KEEP)
    others = {"number", "date", "boolean", "word"} - {column.type}
    doubtful = column.declared or "huge" in seen or any(counts[kind] for kind in others)
    column.loses_cells = bool(counts["declared"] or (doubtful and column.type != "text"))
