"""What a spec may say about how its data is read. Each field is the key of that name under `data`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    # It imports pandas, which is slow to load.
    from ..portable.cells.schema import Schema

ColumnType = Literal["number", "boolean", "date", "text"]
# `category`, `free_text`, `image` and `text` all read as text. Only `text` keeps markers such as NA.
DeclaredType = Literal["number", "boolean", "date", "category", "text", "free_text", "image"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["day_first", "month_first"]


@dataclass(frozen=True)
class Reading:
    columns: Sequence[str] = ()
    na_values: Sequence[str] = ()
    types: Mapping[str, DeclaredType] = field(default_factory=dict)
    # These three settle only what the file leaves open.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    quotes: bool = True
    header_row: int | None = None
    first_row: int | None = None
    footer_rows: int | None = None


@dataclass(frozen=True)
class Purpose:
    """What the table is read for."""

    # The target and the key, where a stray word may not be taken for a blank.
    exact: Sequence[str] = ()
    # A holdout file, read after the data and as one table with it, so that their types agree.
    extra: Path | None = None
    # Scoring answers every row, so it keeps a row of bare separators between others.
    scoring: bool = False
    # How the training data was read, which settles what a few rows do not show.
    trained: Schema | None = None
