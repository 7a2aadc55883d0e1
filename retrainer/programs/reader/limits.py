"""The sizes past which a file is refused."""

from __future__ import annotations

from ..common.errors import InputError

MAX_COLUMNS = 25_000
MAX_CELL_CHARACTERS = 1 << 20
MAX_ROW_CHARACTERS = 1 << 24
MAX_UNPACKED_BYTES = 64 << 30
# A workbook keeps all its distinct text in memory.
MAX_WORKBOOK_BYTES = 2 << 30
# Tables shrink 3 to 30 times, and one of nearly all zeros about 300 times.
MAX_RATIO = 500
RATIO_APPLIES_FROM = 64 << 20


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.",
            "Export only the columns that the model needs, and check the file's line ends.",
        )


def check_unpacked(name: str, unpacked: int, packed: int, most: int = MAX_UNPACKED_BYTES) -> None:
    if unpacked > most:
        raise InputError(
            f"{name} unpacks to more than the limit of {most >> 30} GiB.", "Save it as plain CSV files."
        )
    if unpacked > max(RATIO_APPLIES_FROM, MAX_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {MAX_RATIO} times its size, which is the limit.",
            "If it is a real table, save it as a plain CSV file.",
        )


def long_cell(where: str) -> InputError:
    return InputError(
        f"{where} holds a cell of more than the limit of {MAX_CELL_CHARACTERS:,} characters.",
        "Look for an unclosed quote there, or leave that column out of the export.",
    )


def long_row(where: str) -> InputError:
    return InputError(
        f"{where} holds a row of more than the limit of {MAX_ROW_CHARACTERS:,} characters.",
        "Check that it is a table, with one row on each line.",
    )
