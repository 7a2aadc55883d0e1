"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, Overrides, SpecFile, with_rows
from retrainer.cli.output import note, print_json, say


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write into.")],
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the spec as plain Azure ML files. Needs no login."""
    from retrainer.backends.azure import export as exporting
    from retrainer.core.spec import load_spec

    with with_rows(load_spec(spec, overrides or (), "azure")) as loaded:
        made = exporting.export(loaded, folder, replace=force)
    note(*made.notes)
    if as_json:
        files = [str((folder / name).absolute()) for name in made.documents]
        print_json({"folder": str(folder.absolute()), "files": files})
    else:
        say(f"Wrote {', '.join(made.documents)} to {folder}, with the code and data that they name.")
