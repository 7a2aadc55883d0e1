"""Opens what a compressed file or an archive holds. A file's first bytes say what it is, not its name."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal

from ...common.errors import InputError
from ..limits import MAX_RATIO, MAX_WORKBOOK_BYTES, RATIO_APPLIES_FROM, check_unpacked
from ..parts import parts_among

Kind = Literal["text", "workbook", "parquet"]

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"\x89PNG\r\n|\xff\xd8\xff": "a picture, where a table is expected",
    rb"%PDF-": "a PDF document",
    rb"(?s).{257}ustar": "a tar archive",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)": "a web page or an XML document",
    rb"version https://git-lfs": "a Git LFS pointer",
}
_DATABASES = {rb"SQLite format": ("an SQLite", "sqlite"), rb"(?s).{8}DUCK.{8}\0": ("a DuckDB", "duckdb")}
_MAX_DEPTH = 2


def contents(name: str, file: IO[bytes], size: int, depth: int = 0) -> Iterator[tuple[str, Kind, IO[bytes]]]:
    """Each table's name, kind and bytes. A stream is open until the next is asked for."""
    start = file.read(512)
    file.seek(0)
    for magic, kind in _REFUSED.items():
        if re.match(magic, start):
            raise InputError(f"{name} is {kind}.", "Save the table as a CSV, xlsx or Parquet file.")
    for magic, (kind, dialect) in _DATABASES.items():
        if re.match(magic, start):
            raise InputError(
                f"{name} is {kind} database.",
                f"Query it in the spec's data.sql, with the url {dialect}:///{name}. "
                "Rows to score must be exported to a file.",
            )
    if name.endswith((".py", ".ipynb")):
        raise InputError(
            f"{name} is Python code, not a table.",
            "A feature function goes in data.features, and a training script in train.command.",
        )
    if name.endswith(".sql"):
        raise InputError(f"{name} is a query, not a table.", "Name it in data.sql.query_file.")
    unpacker = next((each for magic, each in _UNPACKERS.items() if re.match(magic, start)), None)
    if not unpacker and not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield name, "parquet" if start.startswith(b"PAR1\x15") else "text", file
    elif depth > _MAX_DEPTH:
        raise InputError(f"{name} is packed more than {_MAX_DEPTH} times over.", "Unpack it.")
    elif unpacker:
        with unpacker(file) as stream:
            _probe(name, stream, file)
            yield from contents(name, io.BufferedReader(_Limited(name, stream, size)), size, depth + 1)
    else:
        yield from _members(name, file, size, depth)


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Words the errors of a damaged archive, which come up wherever its bytes are read."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{name} is cut short or damaged: {error}.", "Export or copy it again.") from error


def _members(name: str, file: IO[bytes], size: int, depth: int) -> Iterator[tuple[str, Kind, IO[bytes]]]:
    with _archive(file) as archive:
        # zipfile never gives more than the directory states.
        unpacked = sum(entry.file_size for entry in archive.infolist())
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            check_unpacked(name, unpacked, size, MAX_WORKBOOK_BYTES)
            # openpyxl passes over a sheet whose entry is damaged, and would read another in its place.
            for member in names:
                _member(name, archive, member).close()
            yield name, "workbook", file
            return
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise InputError(f"{name} is an office document, but not xlsx.", "Save the table as CSV or xlsx.")
        check_unpacked(name, unpacked, size)
        members = parts_among(name, {member for member in names if not member.endswith("/")})
        if not members:
            raise InputError(f"{name} holds no data file.", "Check that the export finished.")
        for member in members:
            with _member(name, archive, member) as stream:
                packed = archive.getinfo(member).compress_size
                yield from contents(f"{name}/{member}", stream, packed, depth + 1)


def _archive(file: IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (NotImplementedError, UnicodeDecodeError) as error:
        raise zipfile.BadZipFile(error) from error


def _member(name: str, archive: zipfile.ZipFile, member: str) -> IO[bytes]:
    if archive.getinfo(member).header_offset < 0:
        raise zipfile.BadZipFile("an entry lies before its start")
    try:
        return archive.open(member)
    except UnicodeDecodeError as error:
        raise zipfile.BadZipFile(error) from error
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(
            f"{name} has a password, or an unusual kind of compression.", "Unpack it, or save it again."
        ) from error


def _probe(name: str, stream: IO[bytes], file: IO[bytes]) -> None:
    """Unpacking is far quicker than parsing, so a file that swells from its start is refused here."""
    unpacked = 0
    while unpacked <= RATIO_APPLIES_FROM and file.tell() * MAX_RATIO <= 2 * RATIO_APPLIES_FROM:
        if not (chunk := stream.read(1 << 20)):
            break
        unpacked += len(chunk)
        check_unpacked(name, unpacked, file.tell())
    stream.seek(0)


class _Limited(io.RawIOBase):
    def __init__(self, name: str, stream: IO[bytes], packed: int) -> None:
        self._name, self._stream, self._packed = name, stream, packed

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(len(buffer))
        check_unpacked(self._name, self._stream.tell(), self._packed)
        buffer[: len(chunk)] = chunk
        return len(chunk)
