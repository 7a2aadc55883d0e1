"""Reads JSON Lines, or one array of objects. Nested objects become columns such as `address.city`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from ...common.errors import InputError
from ...portable.cells.canonical import tidied
from ..limits import MAX_ROW_CHARACTERS, check_width, long_row
from ..rows import BATCH_CHARACTERS, NATIVE, Part, batch_rows

_START = re.compile(r'\s*(?:(?://|```).*\s*)?(?:\{\s*["}]|\[\s*(?:\{|\]\s*$))')
_BETWEEN = re.compile(r"(?:[\s,\ufeff]+|(?://|```).*\n)*")
_SAVE = "Write one JSON object for each row."


def is_json(start: str) -> bool:
    return _START.match(start) is not None


def json_part(name: str, text: Callable[[], Iterator[str]]) -> Part:
    """`text` starts the file afresh. It is read twice, since any record may bring a new key."""
    keys: dict[str, None] = {}
    for record, _ in _records(name, text()):
        keys.update(dict.fromkeys(record))
        check_width(name, len(keys))
    names = {key: tidied(key.encode(errors="replace").decode()) or "column" for key in keys}
    if len(set(names.values())) < len(names):
        raise InputError(f"{name} has keys that differ only in spacing.", "Spell each key one way.")
    return Part(name, "JSON", list(names.values()), _batches(_records(name, text()), names))


def _batches(
    records: Iterator[tuple[dict[str, str], int]], names: dict[str, str]
) -> Iterator[dict[str, Any]]:
    while True:
        batch, characters = [], 0
        for record, size in records:
            batch.append(record)
            characters += size
            if len(batch) >= batch_rows(len(names)) or characters > BATCH_CHARACTERS:
                break
        if not batch:
            return
        yield {
            name: pa.array([row.get(key, "") for row in batch], pa.string()) for key, name in names.items()
        }


def _records(name: str, pieces: Iterator[str]) -> Iterator[tuple[dict[str, str], int]]:
    decoder = json.JSONDecoder(strict=False)
    text, at, lines, in_array, ended = "", 0, 1, False, False
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text[at : at + 1] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = decoder.raw_decode(text, at)
            record = _flat(value, "") if isinstance(value, dict) else None
        except (ValueError, RecursionError) as error:
            if ended and at == len(text) and not in_array:
                return
            # An error with whole lines after it is not for want of more text.
            place = getattr(error, "pos", at)
            if ended or ("\n" in text[place:-1] and not str(error).startswith("Unterminated")):
                line = lines + text.count("\n", 0, min(place, len(text.rstrip())))
                raise InputError(
                    f"{name} is cut short or is not valid JSON, at line {line}.",
                    "Correct that line, and check that the export finished.",
                ) from None
            if len(text) - at > MAX_ROW_CHARACTERS:
                raise long_row(name) from None
            piece = next(pieces, None)
            lines, ended = lines + text.count("\n", 0, at), piece is None
            text, at = text[at:] + ("\n" if piece is None else piece), 0
            continue
        if record is None or (
            value and all(isinstance(each, list) or _by_index(each) for each in value.values())
        ):
            raise InputError(f"Line {lines + text.count(chr(10), 0, at)} of {name} is not one row.", _SAVE)
        yield record, end - at
        at = end


def _by_index(value: object) -> bool:
    """How pandas writes a whole column, unless it is told to write records."""
    return isinstance(value, dict) and bool(value) and all(map(str.isdigit, value))


def _flat(record: dict[str, Any], prefix: str) -> dict[str, str]:
    cells = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells.update(_flat(value, f"{prefix}{key}."))
        elif isinstance(value, list):
            cells[prefix + key] = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
        elif isinstance(value, float):
            cells[prefix + key] = f"{NATIVE}{value!r}"
        else:
            text = "" if value is None else str(value)
            # An escape may name half of a surrogate pair, which is no character.
            cells[prefix + key] = text if text.isascii() else text.encode(errors="replace").decode()
    return cells
