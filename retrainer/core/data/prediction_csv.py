"""Hands a table of predictions to people, a row at a time."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from retrainer.core.events import Note, emit
from retrainer.core.system.atomic_files import replacing
from retrainer.training.portable.cells.canonical import is_number

# As in `training.scoring.predictions`, which imports pandas.
PREDICTION, PROBABILITY = "prediction", "probability_"


def rows_of(table: Path) -> Iterator[list[str]]:
    """The header first."""
    with table.open(encoding="utf-8", newline="") as file:
        yield from csv.reader(file)


def write_csv(table: Path, stream: TextIO) -> int:
    """Returns the number of rows."""
    writer, rows = csv.writer(stream, lineterminator="\n"), rows_of(table)
    writer.writerow(map(_as_text, header := next(rows)))
    # The probabilities that end a row need no look.
    texts = 1 + max(place for place, name in enumerate(header) if not name.startswith(PROBABILITY))
    count, guarded = 0, False
    for row in rows:
        writer.writerow([*(safe := [*map(_as_text, row[:texts])]), *row[texts:]])
        count, guarded = count + 1, guarded or safe != row[:texts]
    if guarded:
        emit(Note("Cells that a spreadsheet would run as formulas were written with a ' in front."))
    return count


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell such as =HYPERLINK(...) as a formula."""
    return f"'{cell}" if len(cell) > 1 and cell[0] in "=+-@" and not is_number(cell) else cell


def save_csv(table: Path, output: Path) -> int:
    if output.exists() and not output.is_file():
        # A device or a pipe, such as /dev/stdout, which must not be replaced.
        with output.open("w", encoding="utf-8", newline="") as stream:
            return write_csv(table, stream)
    with replacing(output.resolve()) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        return write_csv(table, stream)
