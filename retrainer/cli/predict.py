"""`predict`."""

import csv
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, SpecFile, WorkspaceName, opened
from retrainer.cli.output import clean, note, print_json
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd


def predict(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="The rows to score: a file, a folder or a glob.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write to this file.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="Use this version in place of the champion.")] = None,
    spec: SpecFile = DEFAULT_SPEC,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Score rows with the champion, as CSV."""
    from retrainer.cli.display import PlainLines
    from retrainer.core.files import write_atomically
    from retrainer.core.home import connection_for
    from retrainer.core.progress import listening
    from retrainer.core.spec import load_spec

    loaded = load_spec(spec, workspace=workspace)
    if output and not output.absolute().parent.is_dir():
        raise UsageError(f"The folder {output.absolute().parent} does not exist.", "Create it, or change -o.")
    if output and output.exists():
        if any(output.samefile(path) for path in _files(data, loaded.data.path, loaded.file)):
            raise UsageError(
                f"Writing to {output} would replace your data or spec.", "Name another file with -o."
            )
        if output.is_dir():
            raise UsageError(f"{output} is a folder.", "Name a file with -o.")
    connection = connection_for(loaded)
    place = opened(connection)
    versions = [v for v in place.models.versions(loaded.name) if version in (None, v.version)]
    if not versions:
        if version is None:
            raise UsageError(f"{loaded.name} has no registered model yet.", "Train one with `retrainer run`.")
        raise UsageError(f"{loaded.name} has no version {version}.", "`retrainer model list` shows them.")
    here = opened(connection.model_copy(update={"workspace": "local"}))
    # Only now, since that call says why where the local workspace cannot be imported.
    from retrainer.backends.local.predicting import predict as score
    from retrainer.backends.local.workspace import LocalWorkspace

    assert isinstance(here, LocalWorkspace)
    with listening(PlainLines()):
        predictions = score(place, here, versions[-1], data, loaded.train.environment_variables)

    if output:
        if output.is_file() or not output.exists():
            write_atomically(output.resolve(), _csv(predictions))
        else:
            # A device or a pipe, such as /dev/stdout, which must not be replaced.
            output.write_text(_csv(predictions), encoding="utf-8")
        print(clean(f"Wrote {len(predictions):,} predictions to {output}."), file=sys.stderr)
    if as_json and output:
        print_json(
            {"path": str(output.absolute()), "rows": len(predictions), "version": versions[-1].version}
        )
    elif as_json:
        print_json(
            _records(
                predictions, classes=bool((v := versions[-1].lineage) and v.data.task == "classification")
            )
        )
    elif not output:
        sys.stdout.write(clean(_csv(predictions)) if sys.stdout.isatty() else _csv(predictions))


def _files(*sources: Path | str) -> Iterator[Path]:
    from retrainer.training.errors import InputError
    from retrainer.training.reader.parts import parts_of

    for source in sources:
        with suppress(InputError):
            yield from parts_of(Path(source)).values()


def _csv(predictions: "pd.DataFrame") -> str:
    from retrainer.training.cells import is_number

    # A spreadsheet would run a label such as =HYPERLINK(...) as a formula.
    labels = predictions.iloc[:, 0].unique()
    risky = {
        text: f"'{text}" for text in labels if len(text) > 1 and text[0] in "=+-@" and not is_number(text)
    }
    if risky:
        note("Labels that a spreadsheet would run as formulas were written with a ' in front.")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(predictions.columns)
    writer.writerows((risky.get(label, label), *rest) for label, *rest in predictions.itertuples(index=False))
    return text.getvalue()


def _records(predictions: "pd.DataFrame", *, classes: bool) -> list[dict[str, object]]:
    """Labels are text, and all else is a number."""
    return [
        {
            name: cell if classes and position == 0 else float(cell) if cell else None
            for position, (name, cell) in enumerate(zip(predictions.columns, row, strict=True))
        }
        for row in predictions.itertuples(index=False)
    ]
