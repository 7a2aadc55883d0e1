"""Decodes a text file, a piece at a time."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from ...common.errors import InputError
from ..notes import Notes

_PIECE = 1 << 19
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODED = re.compile("[\udc80-\udcff]+")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_SET_ENCODING = "If letters look wrong, set data.encoding."


def decode_text(name: str, file: IO[bytes], declared: str | None, notes: Notes) -> Iterator[str]:
    """The file's text, with every line end as a line feed."""
    raw = file.read(_PIECE)
    encoding = _encoding(name, raw, declared)
    if encoding == "cp1252" and not declared:
        notes.add(name, "not UTF-8, so read as Windows-1252", remedy=_SET_ENCODING)
    lenient = encoding.startswith("utf-8")
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape" if lenient else "strict")
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)

    def older(stretch: re.Match[str]) -> str:
        notes.add(name, f"some bytes are not UTF-8, so they were read as {declared or 'Windows-1252'}")
        return stretch[0].encode(errors="surrogateescape").decode(declared or "cp1252")

    while True:
        try:
            text = decoder.decode(raw, final=not raw)
            if lenient and not text.isascii():
                text = _UNDECODED.sub(older, text)
        except UnicodeError as error:
            raise InputError(
                f"{name} is cut short, or is not {declared or 'UTF-8, UTF-16 or Windows-1252'} text.",
                "Set data.encoding, or save it as UTF-8.",
            ) from error
        if "\0" in text or text.endswith("\x1a"):
            notes.add(name, "removed NUL or end-of-file characters")
            text = text.replace("\0", "").rstrip("\x1a")
        # Python on Windows writes CR CR LF to a file that was opened without newline="".
        yield line_ends.decode(text.replace("\r\r\n", "\n"), final=not raw)
        if not raw:
            return
        raw = file.read(_PIECE)


def _encoding(name: str, start: bytes, declared: str | None) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[:4096:2].count(0), start[1:4096:2].count(0)
    if max(even, odd) > max(len(start[:4096]) / 6, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(_CONTROL.findall(start[:4096])) > len(start[:4096]) / 50:
        raise InputError(f"{name} is not a text table.", "Save it as a CSV, xlsx or Parquet file.")
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(start)
    wrong = len(_UNDECODED.findall(text))
    return (declared or "cp1252") if wrong and wrong > len(_DECODED.findall(text)) else "utf-8"
