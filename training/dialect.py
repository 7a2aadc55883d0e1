"""Works out how a delimited text file was saved."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .errors import InputError

MAX_CELL_CHARACTERS = 1 << 20

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "gzip-compressed",
    b"PAR1": "a Parquet file",
}
_SAVE_AS_CSV = "Save the table as a CSV file."


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    skip_lines: int


def detect_dialect(path: Path, name: str) -> Dialect:
    if not path.is_file():
        raise InputError(f"There is no data file at {path}.", "Check the path.")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    encoding = _encoding(path, name)
    with path.open(encoding=encoding, newline="") as file:
        lines = list(islice(file, 100))
    first = lines[0].strip("\r\n") if lines else ""
    if declared := re.match(r'"?sep=(.)', first):
        return Dialect(encoding, declared[1], skip_lines=1)
    if re.match(r'\s*(\{\s*"|\[\s*(\{|$))', first):
        raise InputError(f"{name} holds JSON, not a delimited table.", _SAVE_AS_CSV)
    return Dialect(encoding, max(",;\t|", key=lambda mark: _fit(lines, mark)), skip_lines=0)


def _encoding(path: Path, name: str) -> str:
    with path.open("rb") as file:
        start = file.read(4096)
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {kind}, not a text table.", _SAVE_AS_CSV)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        candidates = ["utf-16"]
    elif b"\0" in start:
        candidates = []
    else:
        candidates = ["utf-8-sig", "cp1252"]
    for encoding in candidates:
        try:
            with path.open(encoding=encoding) as text:
                while text.read(1 << 20):
                    pass
        except UnicodeError:
            continue
        return encoding
    raise InputError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text.", "Save it as a UTF-8 CSV file.")


def _fit(lines: list[str], delimiter: str) -> tuple[float, int]:
    """Ranks a delimiter by how many lines it cuts to one width, then by that width."""
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if row]
    except csv.Error:
        return 0, 0
    if not widths:
        return 0, 0
    width, count = Counter(widths).most_common(1)[0]
    return (count / len(widths), width) if width > 1 else (0, 0)
