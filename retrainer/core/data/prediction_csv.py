"""Hands a table of predictions to people, a row at a time."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from retrainer.core.errors import UsageError
from retrainer.core.events import Note, emit
from retrainer.core.spec import Spec
from retrainer.core.system.atomic_files import replacing
from retrainer.training.common.cells import is_number
from retrainer.training.common.errors import InputError
from retrainer.training.reader.parts import parts_present

# As in `training.scoring.predictions`, which imports pandas.
PREDICTION = "prediction"


def check_destination(output: Path, spec: Spec, data: Path | str) -> None:
    if not output.absolute().parent.is_dir():
        raise UsageError(
            f"The folder {output.absolute().parent} does not exist.", "Create it, or name another."
        )
    if output.is_dir():
        raise UsageError(f"{output} is a folder.", "Name a file.")
    if output.exists() and any(map(output.samefile, _files(data, spec.data.path, spec.file))):
        raise UsageError(f"Writing to {output} would replace your data or spec.", "Name another file.")


def rows_of(table: Path) -> Iterator[list[str]]:
    """The header first."""
    with table.open(encoding="utf-8", newline="") as file:
        yield from csv.reader(file)


def write_csv(table: Path, stream: TextIO) -> int:
    """Returns the number of rows."""
    writer, rows = csv.writer(stream, lineterminator="\n"), rows_of(table)
    writer.writerow(map(_as_text, header := next(rows)))
    # The kept columns and the label. All that follows is a number.
    texts, count, guarded = header.index(PREDICTION) + 1, 0, False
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


def _files(*sources: Path | str | None) -> Iterator[Path]:
    for source in filter(None, sources):
        try:
            yield from parts_present(Path(source)).values()
        except InputError:
            continue
