"""`inspect`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, ReadingOverrides, with_rows
from retrainer.cli.output import note, print_json, print_table, say
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.spec import Spec


def inspect(
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="A file, a folder or a glob. The spec's, if omitted."),
    ] = None,
    spec: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read as this spec says. retrainer.yaml, for its own data."),
    ] = None,
    overrides: ReadingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Show how a file is read."""
    from retrainer.core.data.inspection import inspect_data
    from retrainer.core.records.formatting import counted
    from retrainer.core.spec.loading import load_reading, load_spec

    with ExitStack() as stack:
        if data is None:
            spec = spec or DEFAULT_SPEC
            data = _data_of(stack.enter_context(with_rows(load_spec(spec))))
        elif spec is None and DEFAULT_SPEC.is_file():
            spec = _spec_about(data)
        found = inspect_data(data, load_reading(spec, overrides or ()).reading)
    note(*found.notes)
    if as_json:
        print_json({"rows": found.rows, "columns": found.columns})
        return
    formats = ", ".join(
        name if count == 1 else f"{count} files of {name}" for name, count in found.formats.items()
    )
    say(f"{counted(found.rows, 'row')}, {counted(len(found.columns), 'column')}, from {formats}\n")
    lines = zip(found.columns, found.glimpses, strict=True)
    print_table(
        ("column", "type", "missing", "values"), [(c["name"], c["type"], c["missing"], g) for c, g in lines]
    )


def _data_of(spec: "Spec") -> Path:
    path = spec.data.path
    if not isinstance(path, Path):
        raise UsageError(
            "This spec's data is in Azure, and stays there.", "Inspect a copy of one file, with --spec."
        )
    return path


def _spec_about(data: Path) -> Path | None:
    """The spec in this folder, if its data is, or holds, `data`. Other files may be laid out otherwise."""
    from retrainer.core.spec import load_spec
    from retrainer.programs.common.errors import InputError

    try:
        own = load_spec(DEFAULT_SPEC).data
        paths = [Path(own.path), *own.local_paths] if own.path else []
    except (UsageError, InputError):
        note(f"{DEFAULT_SPEC} has a mistake, so it was not used. `retrainer plan` shows it.")
        return None
    if any(data.resolve().is_relative_to(path.resolve()) for path in paths):
        return DEFAULT_SPEC
    if own.columns or own.na_values or own.settings:
        note(f"This is not the data of {DEFAULT_SPEC}. To read it as that says, add --spec {DEFAULT_SPEC}.")
    return None
