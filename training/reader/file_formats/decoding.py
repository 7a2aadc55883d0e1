"""Decodes a text file, a piece at a time. charset-normalizer says which encodings fit."""

from __future__ import annotations

import codecs
import io
import math
import re
from collections.abc import Iterator
from typing import IO

from charset_normalizer import CharsetMatch, from_bytes

from ...common.errors import InputError
from ..notes import Notes

_PIECE = 1 << 19
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
# Two bytes that continue no character, in UTF-8 or in UTF-16.
_CHARACTER_START = re.compile(rb"[^\x80-\xbf\xdc-\xdf][^\xdc-\xdf]")
_CONTROL = re.compile("[\x01-\x08\x0e-\x19]")
# UTF-32, or UTF-16 that is damaged, after it was decoded as something else.
_WIDE_TEXT = re.compile("^(?:ÿþ|þÿ)|(?:[^\0]\0{1,3}){3}")
_UNPRINTABLE = bytes([*range(9), *range(14, 32)])


def decode_text(name: str, file: IO[bytes], declared: str | None, notes: Notes) -> Iterator[str]:
    """Yields the file's text, with every line end as a line feed."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    undecided = True
    for number, (raw, last) in enumerate(_pieces(file)):
        # ASCII reads alike in UTF-8 and Windows-1252, so the first piece that holds more decides.
        if number == 0 or (undecided and not raw.isascii()):
            encoding = _encoding(name, raw, declared, notes)
            decoder = codecs.getincrementaldecoder(encoding)()
            undecided = encoding == "utf-8-sig" and raw.isascii()
        try:
            text = decoder.decode(raw, final=last)
        except UnicodeError as error:
            raise _unreadable(name, declared) from error
        start = text[:4096] if number == 0 else ""
        if len(_CONTROL.findall(start)) > len(start) / 50 or _WIDE_TEXT.search(start):
            raise _unreadable(name, declared)
        if "\0" in text or text.endswith("\x1a"):
            notes.add(name, "removed NUL or end-of-file characters")
            text = text.replace("\0", "").rstrip("\x1a")
        # Python on Windows writes CR CR LF to a file that was opened without newline="".
        yield line_ends.decode(text.replace("\r\r\n", "\n"), final=last)


def _pieces(file: IO[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yields each piece and whether it is the last. Half a character would rule out the right encoding."""
    raw = file.read(_PIECE)
    while more := file.read(_PIECE):
        ends = range(len(raw) // 2 * 2 - 2, 0, -2)
        end = next((end for end in ends if _CHARACTER_START.match(raw, end)), len(raw))
        yield raw[:end], False
        raw = raw[end:] + more
    yield raw, True


def _encoding(name: str, raw: bytes, declared: str | None, notes: Notes) -> str:
    """Names the codec for a file that holds these bytes. `declared` takes the place of Windows-1252."""
    # The library's limit on odd characters and its `best()` suit prose. They refuse tables that are full of
    # symbols, and take short ones for Chinese in UTF-16. A table's right reading is the plainest that fits.
    matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # It may file Windows-1252 under UTF-16 as the same reading, since it compares only their hashes.
    readings = [reading for each in matches for reading in (each, *each.submatch)]
    match = max(readings, key=_plainness, default=None)
    # Nearly any bytes can be read as UTF-16, but only real UTF-16 gives digits and delimiters.
    if match is not None and not match.bom and "utf_16" in match.encoding and _plainness(match) < 0.1:
        match = None
    if match is not None and match.encoding != "cp1252":
        return "utf-8-sig" if match.encoding == "utf_8" else match.encoding
    if declared:
        if _is_mostly_utf8(raw):
            notes.add(name, f"read as {declared}, though much is UTF-8", remedy="It may mix encodings.")
        return declared
    if match is None or _is_mostly_utf8(raw):
        raise _unreadable(name, None)
    notes.add(name, "not UTF-8, so read as Windows-1252", remedy="If letters look wrong, set data.encoding.")
    return match.encoding


def _plainness(match: CharsetMatch) -> float:
    """The share of the characters that are printable ASCII, less the share that are control characters."""
    text = str(match).rstrip("\0")
    in_ascii = text.encode("ascii", "ignore")
    printable = len(in_ascii.translate(None, _UNPRINTABLE))
    return (printable - (len(in_ascii) - printable)) / max(1, len(text))


def _is_mostly_utf8(raw: bytes) -> bool:
    """Windows-1252 fits damaged UTF-8 too, and would garble each of its accented letters."""
    text = raw.decode("utf-8", "replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return beyond_ascii >= max(1, 2 * text.count("\ufffd")) or text.startswith("\ufeff")


def _unreadable(name: str, declared: str | None) -> InputError:
    return InputError(
        f"{name} is not a text table in {declared or 'UTF-8, UTF-16 or Windows-1252'}: "
        "it is binary, cut short or in another encoding, or it mixes encodings.",
        "Set data.encoding, or save the whole table as CSV in UTF-8, as xlsx or as Parquet.",
    )
