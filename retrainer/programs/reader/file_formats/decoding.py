"""Decodes a text file, a piece at a time."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from typing import IO

import chardet

from ...common.errors import InputError
from ..notes import Notes

_PIECE = 1 << 19
_SEPARATORS = bytes.maketrans(b"\x1a\x1b\x1c\x1d\x1e\x1f", b"      ")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode_text(name: str, file: IO[bytes], declared: str | None, notes: Notes) -> Iterator[str]:
    """Yields the file's text, with every line end as a line feed. `declared` replaces Windows-1252."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    encoding = None
    while True:
        # To the end of a line, so that the piece holds its last character whole.
        raw = file.read(_PIECE) + file.readline(_PIECE)
        # ASCII fits every encoding, so the first piece that holds more decides.
        if encoding is None or (encoding == "ascii" and not raw.isascii()):
            encoding = _encoding(name, raw, declared, notes)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(raw, final=not raw)
        except UnicodeError as error:
            expected = declared or "UTF-8, UTF-16 or Windows-1252"
            raise InputError(
                f"{name} is cut short, mixes encodings, or is not {expected} text.",
                "Set data.encoding, or save it as UTF-8.",
            ) from error
        if "\0" in text or text.endswith("\x1a"):
            notes.add(name, "removed NUL or end-of-file characters")
            text = text.replace("\0", "").rstrip("\x1a")
        # Python on Windows writes CR CR LF to a file that was opened without newline="".
        yield line_ends.decode(text.replace("\r\r\n", "\n"), final=not raw)
        if not raw:
            return


def _encoding(name: str, raw: bytes, declared: str | None, notes: Notes) -> str:
    # Padding and separators would look binary, and an accent at the file's end like UTF-8 that is cut short.
    sample = raw.rstrip(b"\0").translate(_SEPARATORS) + (b"\n" if len(raw) < _PIECE else b"")
    # Only Unicode can be told for certain. A code page would be a guess, so the spec chooses that.
    found = chardet.detect(
        sample,
        max_bytes=len(raw) + 1,
        include_encodings=_UNICODE,
        no_match_encoding=None,
        prefer_superset=False,
        compat_names=False,
    )
    if encoding := found["encoding"] or declared:
        return encoding
    if found["confidence"]:
        raise InputError(f"{name} is not a text table.", "Save it as a CSV, xlsx or Parquet file.")
    # UTF-8 with a stray byte fits Windows-1252 too, which would garble every other accent.
    valid = raw.decode(errors="ignore")
    if len(valid.encode()) - len(valid) > len(raw) - len(valid.encode()):
        raise InputError(f"{name} mixes UTF-8 with another encoding.", "Save all of it as UTF-8.")
    notes.add(name, "not UTF-8, so read as Windows-1252", remedy="If letters look wrong, set data.encoding.")
    return "cp1252"
