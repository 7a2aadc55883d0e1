"""Makes one text of a cell that may come typed, as from Parquet or SQL, or as text, as from CSV or JSON."""

from __future__ import annotations

import ast
import base64
import csv
import json
import re
from contextlib import suppress
from decimal import Decimal, DecimalException
from typing import Any

import numpy as np

from .canonical import tidied
from .dates import parse_date
from .markers import AMONG_CATEGORIES, MARKERS
from .numerals import is_plain

_FRACTION_OF_A_SECOND = re.compile(r"([0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{0,6})[0-9]*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def text_of(value: object) -> str:
    if isinstance(value, (bytes, memoryview)):
        try:
            value = bytes(value).decode()
        except UnicodeDecodeError:
            # As JSON carries bytes.
            value = base64.b64encode(bytes(value)).decode()  # type: ignore[arg-type]
    return tidied(str(value))


def spelling(value: object) -> str:
    """One text per value. pandas types each batch afresh, so 7 may come as 7, 7.0 or "007"."""
    text = text_of(value)
    lowered = text.lower()
    if lowered in AMONG_CATEGORIES or text in MARKERS:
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


def nested_as_json(cell: Any) -> Any:
    def plain(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return str(value)
        # In nanoseconds, times would become whole numbers.
        return (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "Mm" else value).tolist()

    return json.dumps(cell, default=plain) if isinstance(cell, (list, tuple, dict, np.ndarray)) else cell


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
