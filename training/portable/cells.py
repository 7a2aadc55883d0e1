"""Makes one value of a cell that may come typed, as from Parquet or SQL, or as text, as from CSV or JSON."""

from __future__ import annotations

import ast
import base64
import csv
import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import time, timedelta
from decimal import Decimal, DecimalException
from typing import Any

import numpy as np
import pandas as pd

from .dates import parse_date
from .markers import MARKERS
from .numerals import GROUPED, is_plain, parse_number

# Among a DataFrame's attrs: its cells are already spelled as a job gets them, with times in UTC and no zone.
AS_TRAINED = "times_as_trained"
# Up to this many, looking for repeated values takes longer than reading each.
FEW_ROWS = 8
# All that pandas.read_csv blanks, so that a row scores the same however it was read.
_BLANKS = frozenset({"", "?", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none"})
_INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None, 0: None}
_FRACTION_OF_A_SECOND = re.compile(r"([0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{0,6})[0-9]*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AS_IF_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_ISO_DURATION = re.compile(r"-?P-?[0-9T].*")
_DURATION = re.compile(
    r"(?:(?P<days>[+-]?[0-9]{1,9}) days?,? ?)?(?:(?P<sign>[+-])?(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?(?: ?(?P<half>[AaPp])[Mm])?)?"
)


def with_fields(rows: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Adds each wanted column such as `address.city` that is a field of a column of structs."""

    def field(cell: Any, path: str) -> Any:
        if not isinstance(cell, dict) or path in cell:
            return cell.get(path) if isinstance(cell, dict) else None
        head = next((key for key in cell if path.startswith(f"{key}.")), None)
        return None if head is None else field(cell[head], path[len(str(head)) + 1 :])

    found = {}
    for name in (each for each in wanted if "." in each and each not in rows.columns):
        head = next((key for key in rows.columns if name.startswith(f"{key}.")), None)
        if head is not None and all(isinstance(cell, dict) for cell in rows[head].dropna()):
            cells = [field(cell, name[len(str(head)) + 1 :]) for cell in rows[head]]
            found[name] = pd.Series(cells, rows.index, dtype=object)
    return rows.assign(**found) if found else rows


def distinct(column: pd.Series[Any]) -> tuple[Any, Any]:
    """As `pandas.factorize`, with lists and objects as JSON. A blank has the code -1."""
    if len(column) <= FEW_ROWS and column.dtype == object:
        blank = pd.isna(few := column.to_numpy())
        return np.where(blank, -1, np.cumsum(~blank) - 1), [*map(nested_as_json, few[~blank])]
    cells = widened(column).astype(object)
    try:
        return pd.factorize(cells)
    except TypeError:
        return pd.factorize(cells.map(nested_as_json))


def widened(column: pd.Series[Any]) -> pd.Series[Any]:
    """A 32-bit 0.1 is read from a file as 0.1, and not as 0.10000000149."""
    if column.dtype.kind == "f" and str(column.dtype).lower() in ("float32", "float[pyarrow]"):
        narrow = column.to_numpy(dtype=np.float32, na_value=np.nan)
        return pd.Series(narrow.astype(str).astype(np.float64), column.index, name=column.name)
    return column


def nested_as_json(cell: Any) -> Any:
    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return str(value)
        # In nanoseconds, times would become whole numbers.
        return (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "Mm" else value).tolist()

    return json.dumps(cell, default=plain) if isinstance(cell, (list, tuple, dict, np.ndarray)) else cell


def seconds_in(value: Any) -> float | None:
    """Of a duration or a time of day, or of its text in ISO 8601 or from pandas, Python or PostgreSQL."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, (str, time)) or not (text := str(value).strip()):
        return None
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (
            float(each or 0) for each in found.group("days", "hours", "minutes", "seconds")
        )
        if found["half"]:
            hours = hours % 12 + 12 * (found["half"] in "Pp")
        return 86_400 * days + (-1 if found["sign"] == "-" else 1) * (3600 * hours + 60 * minutes + seconds)
    with suppress(ValueError, OverflowError):
        return pd.Timedelta(text).total_seconds() if _ISO_DURATION.fullmatch(text) else None
    return None


def number_of(value: Any, decimal: str | None, *, duration: bool = False) -> float | None:
    """Of a cell in a column of numbers, whatever its type. `decimal` settles a cell such as 1,234."""
    grouped = decimal == GROUPED and isinstance(value, str)
    with suppress(TypeError, ValueError):
        if not (grouped and "." in value):
            return float(value)
    if (duration or isinstance(value, timedelta)) and (seconds := seconds_in(value)) is not None:
        return seconds
    number = parse_number(text_of(value))
    plain = number.spelled("," if grouped else decimal) if number else None
    return float(plain) if plain else None


def are_too_many(unreadable: int, rows: int) -> bool:
    """Whether that many cells of a column are more than slips, which count as blank."""
    return unreadable == rows > 0 or unreadable > max(1, 0.05 * rows)


def grouping_refusal(column: object, cells: Iterable[Any]) -> str | None:
    """For a column that held whole numbers such as 1.290.873. pandas reads 670.931 as a fraction."""
    doubtful = (cell for cell in cells if isinstance(cell, float) and _AS_IF_GROUPED.fullmatch(str(cell)))
    return next(
        (
            f"Column {column!r} holds {cell}, where by the training data a point groups thousands. "
            "Give whole numbers, or the cells as text."
            for cell in doubtful
        ),
        None,
    )


def text_of(value: object) -> str:
    if isinstance(value, (bytes, memoryview)):
        try:
            value = bytes(value).decode()
        except UnicodeDecodeError:
            # As JSON carries bytes.
            value = base64.b64encode(bytes(value)).decode()  # type: ignore[arg-type]
    text = unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE)
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def spelling(value: object) -> str:
    """One text per value. pandas types each batch afresh, so 7 may come as 7, 7.0 or "007"."""
    text = text_of(value)
    lowered = text.lower()
    if lowered in _BLANKS or text in MARKERS:
        return ""
    if lowered in ("true", "false", "yes", "no"):
        return lowered
    if _UUID.fullmatch(text):
        # pandas reads Parquet's UUID as its bytes.
        return text_of(bytes.fromhex(text.replace("-", "")))
    if text[0] in '[{"':
        # How the reader writes a list, a map, a UUID or bytes.
        with suppress(ValueError, SyntaxError, RecursionError):
            return _nested_spelling(nested_value(text))
    try:
        return str(Decimal(text).normalize() + 0)
    except DecimalException:
        return _FRACTION_OF_A_SECOND.sub(lambda time: time[1].rstrip("0").rstrip("."), text)


def code_of(text: str) -> str:
    """In a column of codes, 042 is not 0042. Only a whole number's .0 is taken for a change of spelling."""
    plain = spelling(text)
    return re.sub(r"\.0$", "", text_of(text)) if plain and is_plain(text_of(text)) else plain


def nested_value(text: str) -> Any:
    """From JSON, or from an array as PostgreSQL writes it. Raises ValueError for other text."""
    try:
        return json.loads(text)
    except ValueError:
        if not re.fullmatch(r"\{[^{}\r\n]{1,100000}\}", text):
            raise
    items = next(csv.reader([text[1:-1]], escapechar="\\"))
    with suppress(ValueError):
        return json.loads(f"[{','.join(items).replace('NULL', 'null')}]")
    return [None if each == "NULL" else each for each in items]


def _nested_spelling(value: Any) -> str:
    if isinstance(value, (list, dict)):
        items = map(list, value.items()) if isinstance(value, dict) else value
        return json.dumps([_nested_spelling(each) for each in items])
    if isinstance(value, str) and value.startswith(("b'", 'b"')):
        return spelling(ast.literal_eval(value))
    moment = parse_date(value) if isinstance(value, str) else None
    return spelling((moment and moment.under(None)) or value)


def zone_refusal(column: object, *, trained_with_zone: bool) -> str:
    """For times that have a zone where the training data's had none, or the reverse."""
    if trained_with_zone:
        return (
            f"Column {column!r} has times with no zone, but the training data's had one. "
            "Add their offset, as in 2024-07-10 11:00-06:00, or Z for UTC."
        )
    return (
        f"Column {column!r} has times with a zone, but the training data's had none. "
        "Give them by the training data's clock, with no offset."
    )
