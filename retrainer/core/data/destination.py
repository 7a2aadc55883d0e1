"""Refuses to write predictions where they would replace, or be taken for, something of the user's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from retrainer.core.data.prediction_csv import PREDICTION
from retrainer.core.errors import UsageError
from retrainer.core.jobs.feature_code import feature_files
from retrainer.core.spec import Spec
from retrainer.core.system.state_dir import home_beside
from retrainer.training.common.errors import InputError
from retrainer.training.reader.parts import is_part, is_pattern, parts_present

# These hold no predictions, whoever names them: SQLite, DuckDB and Parquet.
_DATABASE = re.compile(rb"SQLite format 3|.{8}DUCK|PAR1", re.DOTALL)


def check_destination(output: Path, spec: Spec, data: Path | str) -> None:
    if not output.absolute().parent.is_dir():
        raise UsageError(
            f"The folder {output.absolute().parent} does not exist.", "Create it, or name another."
        )
    if output.is_dir():
        raise UsageError(f"{output} is a folder.", "Name a file.")
    tables = list(_paths([spec.data.path, spec.split.path, spec.monitor and spec.monitor.labels]))
    if output.is_file() and _is_the_users(output, spec, [*tables, Path(data)]):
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
