"""Settles what `1,234` and `01/02/2024` mean in each column of each part."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...common.errors import InputError
from ...dataset.read_options import Purpose, Reading
from ...portable.cells.canonical import name_key
from ...portable.cells.numerals import GROUPED
from ...portable.cells.schema import Schema
from ..notes import Notes
from .column_stats import ColumnStats
from .normalization import Column

# For each type: what a survey may have seen, and the convention that this shows.
_SIGNS = {
    "number": {"decimal.": ".", "decimal,": ","},
    "date": {"day_first": "day_first", "month_first": "month_first"},
}
# An ambiguous cell with no custom, and one that has a custom, with that.
_DOUBTS = {"number": ("open,", "open.", "."), "date": ("open date", "open dotted", "day_first")}


def settle_conventions(
    columns: Mapping[str, Column],
    surveys: Mapping[str, ColumnStats],
    reading: Reading,
    purpose: Purpose,
    notes: Notes,
    formats: Collection[str],
) -> None:
    # Between commas a point is hardly a thousands mark. Semicolons and dotted dates suggest that it is one.
    commas = set(formats) == {"text with commas"}
    dotted = any("." in each.seen.get("spelled date", "")[:3] for each in surveys.values())
    continental = not commas and (dotted or "text with semicolons" in formats)
    in_file = {
        kind: {
            each
            for name, column in columns.items()
            if column.type == kind
            for each in _shown(kind, surveys[name].seen)
        }
        for kind in _SIGNS
    }
    schema = purpose.trained or Schema()
    conventions = {name_key(name): each for name, each in schema.conventions.items()}
    for name, column in columns.items():
        if (kind := column.type) not in _SIGNS:
            continue
        survey, (open_key, usual_key, custom) = surveys[name], _DOUBTS[kind]
        own, declared = _shown(kind, survey.seen), reading.decimal if kind == "number" else reading.date_order
        column.convention = _only(own)
        for part, seen in survey.seen_in.items():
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
