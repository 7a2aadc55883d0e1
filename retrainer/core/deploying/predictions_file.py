"""Hands predictions to people: where they may be written, the columns copied beside them, and the CSV."""

import csv
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from pathspec import GitIgnoreSpec

from retrainer.core.base.atomic_files import replacing
from retrainer.core.base.events import Note, emit
from retrainer.core.code.feature_function import feature_files
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.records import ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import home_beside
from retrainer.programs.common.errors import InputError
from retrainer.programs.common.files import KEPT_FILE
from retrainer.programs.dataset.column_roles import find_column
from retrainer.programs.portable.cells.canonical import is_number
from retrainer.programs.reader.parts import is_part, is_pattern, parts_present

# As in `programs.scoring.predictions`, which imports pandas.
PREDICTION, PROBABILITY = "prediction", "probability_"
# These hold no predictions, whoever names them: SQLite, DuckDB and Parquet.
_DATABASE = re.compile(rb"SQLite format 3|.{8}DUCK|PAR1", re.DOTALL)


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


@contextmanager
def rows_to_score(
    workspace: Workspace,
    spec: Spec,
    model: ModelVersion,
    data: Path | str | None,
    names: Sequence[str],
    table: Path,
) -> Iterator[Path | str]:
    """The block scores what it is given, and writes the predictions to `table`. `names` are then kept.

    For data in Azure, it also puts KEPT_FILE beside that.
    """
    if model.lineage and model.lineage.data.series and not isinstance(data, str):
        from retrainer.core.deploying.forecast_rows import with_history

        with with_history(workspace, spec, model, data, names) as rows:
            yield rows
        return
    if data is None:
        raise UsageError("There is nothing to score.", "Name the rows. Only a forecast needs none.")
    kept, resources = table.with_name(KEPT_FILE), workspace.resources
    # A prediction is no use without the picture's path.
    names = [*(model.lineage.data.images if model.lineage else ()), *names]
    if names and isinstance(data, Path) and model.lineage and model.lineage.data.task:
        # First, so that a misspelt name costs no job.
        from retrainer.programs.prepare.scoring_rows import keep_columns

        trained = model.lineage.data
        schema = json.loads(resources.schema(trained))
        keep_columns(data, kept, trained.preparation.reading, trained.preparation.target, schema, names)
    yield data
    if names:
        _join(kept, names, table)


def _join(kept: Path, names: Sequence[str], table: Path) -> None:
    header = next(rows_of(kept))
    places = list(dict.fromkeys(header.index(find_column(name, header, "--keep")) for name in names))
    with replacing(table) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        try:
            pairs = zip(rows_of(kept), rows_of(table), strict=True)
            csv.writer(file).writerows([*(own[place] for place in places), *answer] for own, answer in pairs)
        except ValueError:
            raise RetrainerError("The data changed while it was being scored.", "Run this again.") from None


def check_destination(output: Path, spec: Spec, data: Path | str | None) -> None:
    if not output.absolute().parent.is_dir():
        raise UsageError(
            f"The folder {output.absolute().parent} does not exist.", "Create it, or name another."
        )
    if output.is_dir():
        raise UsageError(f"{output} is a folder.", "Name a file.")
    tables = list(_paths([spec.data.path, spec.split.path, spec.monitor and spec.monitor.labels]))
    if output.is_file() and _is_the_users(output, spec, [*tables, *([Path(data)] if data else [])]):
        raise UsageError(f"Writing to {output} would replace your data, code or spec.", "Name another file.")
    if taken := next((each for each in tables if _would_join(output.resolve(), each)), None):
        raise UsageError(f"{output} would be read as a part of {taken}.", "Name a file elsewhere.")


def _is_the_users(file: Path, spec: Spec, tables: list[Path]) -> bool:
    with file.open("rb") as opened:
        head = opened.read(1 << 16)
    named = list(
        _paths([spec.model_dump(exclude={"deploy": {"batch": {"output"}}}), spec.file, spec.metric_file])
    )
    with suppress(UsageError):
        named += feature_files(spec).values()
    for table in (*tables, *_paths([spec.deploy.batch and spec.deploy.batch.input])):
        with suppress(InputError):
            named += parts_present(table).values()
    if _DATABASE.match(head) or any(os.path.isfile(each) and file.samefile(each) for each in named):
        return True
    # The job files that a spec includes leave no trace in it.
    if file.resolve().suffix in (".yml", ".yaml"):
        return True
    # The code's folder may be the project's, with earlier predictions in it.
    is_ours = not head or PREDICTION.encode() in head.splitlines()[0].split(b",")
    return not is_ours and any(
        file.resolve().is_relative_to(each.resolve()) for each in (*named, home_beside(spec.file))
    )


def _would_join(file: Path, table: Path) -> bool:
    if is_pattern(table):
        root = next(each for each in table.parents if each.is_dir())
        # Path.match takes ** for one level.
        matches = GitIgnoreSpec.from_lines([f"/{table.relative_to(root).as_posix()}"]).match_file
        return (
            file.is_relative_to(root := root.resolve())
            and is_part(file.name)
            and matches(file.relative_to(root))
        )
    return file.is_relative_to(table.resolve()) and is_part(file.relative_to(table.resolve()).as_posix())


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths(each)
