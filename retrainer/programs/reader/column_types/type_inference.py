"""Fits each column's reading to the counts of its cells: its type, and what `1,234` and `01/02/2024` mean."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

from ...common.errors import InputError, listed
from ...dataset.read_options import ColumnType, DeclaredType, Purpose, Reading
from ...portable.cells.canonical import folded, name_key
from ...portable.cells.markers import AMONG_VALUES, MARKERS
from ...portable.cells.numerals import GROUPED
from ...portable.cells.schema import Schema
from ..notes import Notes
from .column_stats import ColumnStats
from .normalization import KEEP, Column

_ANSWERS = ({"yes", "no"}, {"y", "n"}, {"t", "f"})

# For each type: what a column may have shown, and the convention that this shows.
_SIGNS = {
    "number": {"decimal.": ".", "decimal,": ","},
    "date": {"day_first": "day_first", "month_first": "month_first"},
}
# An ambiguous cell with no custom, and one that has a custom, with that.
_DOUBTS = {"number": ("open,", "open.", "."), "date": ("open date", "open dotted", "day_first")}


def infer_types(
    all_stats: Mapping[str, ColumnStats],
    reading: Reading,
    purpose: Purpose,
    notes: Notes,
    formats: Collection[str],
) -> dict[str, Column]:
    """`formats` describes the files, as in "text with commas"."""
    declared = {name_key(name): kind for name, kind in reading.types.items()}
    exact = set(map(name_key, purpose.exact))
    columns = {
        name: _typed(name, stats, declared.get(name_key(name)), exact=name_key(name) in exact)
        for name, stats in all_stats.items()
    }

    _settle_conventions(columns, all_stats, reading, purpose, notes, formats)
    for name, column in columns.items():
        stats = all_stats[name]
        if column.type in ("number", "date") and not column.unsettled:
            (_settle_number if column.type == "number" else _settle_date)(column, stats, notes)
        if column.unsettled:
            column.type, column.respelled = "text", False
        elif column.type == "text":
            _settle_text(column, stats, notes)
        counts = stats.counts
        kinds = ["word", "date", "vague"] + (["boolean"] if counts["number"] else [])
        wordy = "formatted" in stats.seen or any(counts[kind] for kind in kinds)
        column.has_words = column.type == "date" or (column.type == "text" and wordy)
        _report_blanks(column, stats, notes)
    return columns


def _typed(name: str, stats: ColumnStats, declared: DeclaredType | None, *, exact: bool) -> Column:
    if declared:
        read_as = "text" if declared in ("category", "free_text", "image") else declared
        return Column(name, read_as, verbatim=declared == "text", declared=declared)
    counts, seen = stats.counts, stats.seen
    filled = sum(counts[kind] for kind in ("number", "date", "boolean", "word"))
    kinds: tuple[ColumnType, ...] = ("number", "date", "boolean")
    kind = max(kinds, key=counts.__getitem__)
    strays = filled - counts[kind]
    # One word among many different numbers is a slip. Among a few, such as 0, 1, 2 and 3+, it is a category.
    slips = not exact and stats.variety > 10 and strays <= max(1, filled / 100)
    is_code = "padded" in seen and not {"decimal.", "decimal,", "native"} & seen.keys()
    if (
        counts[kind]
        and (not strays or slips)
        and not (kind == "number" and (is_code or len(stats.units - {""}) > 1))
    ):
        return Column(name, kind)
    mostly = kind != "boolean" and 0 < strays <= 0.2 * filled and not is_code
    words = [cell for cell in stats.spellings if cell.lower() not in AMONG_VALUES]
    return Column(name, "text", strays=words[:3] if mostly else [])


def _settle_number(column: Column, stats: ColumnStats, notes: Notes) -> None:
    marks = {*column.by_part.values(), column.convention} - {None}
    example = stats.seen.get("formatted") or (stats.seen.get("open.") if "," in marks else None)
    column.respelled = example is not None
    if example is not None:
        mark = {",": " with a decimal comma", ".": " with a decimal point"}.get(column.convention or "", "")
        percent = ", where 12% is 0.12" if "%" in stats.units else ""
        notes.add(column.name, f"read as numbers{mark}{percent}", example=repr(example), remedy=KEEP)


def _settle_date(column: Column, stats: ColumnStats, notes: Notes) -> None:
    seen, found = stats.seen, column.convention
    serial = bool(column.declared and stats.counts["number"])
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


def _settle_text(column: Column, stats: ColumnStats, notes: Notes) -> None:
    column.has_lists = stats.seen.get("word", "").startswith(("[", "{"))
    if column.verbatim:
        return
    name, counts = column.name, stats.counts
    words = Counter({cell: rows for cell, rows in stats.spellings.items() if cell not in MARKERS})
    if column.strays:
        kind = "numbers" if counts["number"] >= counts["date"] else "dates"
        remedy = "If these mean a blank, add them to data.na_values, or set the column's type in data.types."
        notes.add(name, f"mostly {kind}, but read as text", example=listed(column.strays), remedy=remedy)
    elif not counts["word"] and not column.declared and counts["number"] and not counts["date"]:
        reason = (
            ("leading zeros", repr(stats.seen["padded"]))
            if "padded" in stats.seen
            else ("several units", listed(sorted(stats.units - {""})))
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


def _report_blanks(column: Column, stats: ColumnStats, notes: Notes) -> None:
    name, counts, seen = column.name, stats.counts, stats.seen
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


def _settle_conventions(
    columns: Mapping[str, Column],
    all_stats: Mapping[str, ColumnStats],
    reading: Reading,
    purpose: Purpose,
    notes: Notes,
    formats: Collection[str],
) -> None:
    # Between commas a point is hardly a thousands mark. Semicolons and dotted dates suggest that it is one.
    commas = set(formats) == {"text with commas"}
    dotted = any("." in each.seen.get("spelled date", "")[:3] for each in all_stats.values())
    continental = not commas and (dotted or "text with semicolons" in formats)
    in_file = {
        kind: {
            each
            for name, column in columns.items()
            if column.type == kind
            for each in _shown(kind, all_stats[name].seen)
        }
        for kind in _SIGNS
    }
    schema = purpose.trained or Schema()
    conventions = {name_key(name): each for name, each in schema.conventions.items()}
    for name, column in columns.items():
        if (kind := column.type) not in _SIGNS:
            continue
        stats, (open_key, usual_key, custom) = all_stats[name], _DOUBTS[kind]
        own, declared = _shown(kind, stats.seen), reading.decimal if kind == "number" else reading.date_order
        column.convention = _only(own)
        for part, seen in stats.seen_in.items():
            if not (doubtful := seen.get(open_key) or seen.get(usual_key)):
                continue
            here = _shown(kind, seen)
            if kind == "date" and len(here) == 2:
                column.unsettled = _mixed(name, seen, doubtful)
                break
            if not (found := _only(here) or _only(own)):
                # A plain 1.234 is taken for more only on good grounds.
                plain = kind == "number" and open_key not in seen
                trained = conventions.get(name_key(name)) or schema.usual_convention(kind)
                if plain and trained == "," and (commas or "." in in_file[kind]):
                    trained = None
                known = trained if name_key(name) in conventions else None
                others = None if plain and commas else _only(in_file[kind])
                found = declared or known or others or trained
                if found is None and (open_key in seen or (plain and continental)):
                    column.unsettled = _unsettled(kind, name, doubtful)
                    break
                if found is None and plain and not commas:
                    what = "read the point as a decimal point, though it may group thousands"
                    notes.add(
                        name, what, example=repr(doubtful), remedy='data.decimal settles it: "." or ",".'
                    )
                found, column.assumed = "," if found == GROUPED else found or custom, True
            column.by_part[part] = found
        column.convention = _only({*own, *column.by_part.values()})


def has_two_conventions(stats: ColumnStats) -> bool:
    """If not, it makes no difference which part of the table a cell is in."""
    return any(
        len(_shown(kind, stats.seen)) > 1 or stats.seen.keys() >= {*_DOUBTS[kind][:2]} for kind in _SIGNS
    )


def _shown(kind: str, seen: Mapping[str, str]) -> set[str]:
    return {convention for sign, convention in _SIGNS[kind].items() if sign in seen}


def _only(conventions: set[str]) -> str | None:
    return next(iter(conventions)) if len(conventions) == 1 else None


def _unsettled(kind: str, name: str, cell: str) -> InputError:
    if kind == "date":
        return InputError(
            f"Column {name!r} holds dates such as {cell!r}, where the day or the month may come first.",
            "Set data.date_order to day_first or month_first.",
        )
    return InputError(
        f"Column {name!r} holds numbers such as {cell!r}, where the mark may be a decimal mark "
        "or may group thousands.",
        'Set data.decimal to "." or ",", or set the column to text in data.types.',
    )


def _mixed(name: str, seen: Mapping[str, str], cell: str) -> InputError:
    return InputError(
        f"Column {name!r} puts the day first in {seen['day_first']!r} and the month first in "
        f"{seen['month_first']!r}, so {cell!r} could be either.",
        "Export the dates in one order, or set the column to text in data.types.",
    )
