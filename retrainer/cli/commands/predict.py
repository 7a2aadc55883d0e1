"""`predict`."""

import io
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    Overrides,
    SpecFile,
    WorkspaceName,
    open_connection,
    open_spec,
    with_rows,
)
from retrainer.cli.output import clean, note, print_json, print_json_list, tell
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import ModelVersion
    from retrainer.core.spec import Spec
    from retrainer.core.workspace.protocols import Workspace


def predict(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]", help="The rows to score: a file, a folder or a glob. A forecast needs none."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write to this file.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="Use this version in place of the champion.")] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the batch endpoint. DATA may be an azureml: folder.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --batch: start a job even if one has scored this.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column to the output. May be repeated."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the three columns that moved each answer most.")
    ] = False,
    interval: Annotated[bool, typer.Option("--interval", help="Add 80% bounds, for a regression.")] = False,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Score rows with the champion, as CSV."""
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.deploying.batch_scoring import data_named, score_through_endpoint
    from retrainer.core.deploying.predictions_file import check_destination, save_csv, write_csv
    from retrainer.core.records import Run

    if batch and version is not None:
        raise UsageError("A batch endpoint follows the champion.", "Leave out --version or --batch.")
    additions = [name for name, asked in (("explain", explain), ("interval", interval)) if asked]
    if batch and additions:
        raise UsageError(f"A batch endpoint has no --{additions[0]}.", "Leave out that or --batch.")
    if force and not batch:
        raise UsageError("--force is for a batch endpoint's job.", "Leave it out, or add --batch.")
    (loaded, place), source = open_spec(spec, overrides, workspace), data_named(data) if data else None
    if output:
        check_destination(output, loaded, source)
    with listening(PlainLines()), ExitStack() as stack:
        if loaded.forecasting:
            # It starts from the newest values, which a query has to fetch.
            loaded = stack.enter_context(with_rows(loaded))
        table, model = stack.enter_context(
            score_through_endpoint(place, loaded, source, Run(str(uuid.uuid4()), force), keep=keep or ())
            if batch
            else _scored_here(place, loaded, source, version, keep or [], additions)
        )
        tell(f"Scored with {model.name} version {model.version}.")
        if output:
            rows = save_csv(table, output)
            tell(f"Wrote {rows:,} predictions to {output}.")
            if as_json:
                print_json(
                    {
                        "path": str(output.absolute()),
                        "rows": rows,
                        "name": model.name,
                        "version": model.version,
                    }
                )
        elif as_json:
            print_json_list(_records(table, model))
        elif sys.stdout.isatty():
            write_csv(table, text := io.StringIO())
            sys.stdout.write(clean(text.getvalue()))
        else:
            _pipe(table)


def _pipe(table: Path) -> None:
    """A program reads this, so a label is written as it is or not at all."""
    from retrainer.core.deploying.predictions_file import write_csv

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="strict")
    try:
        write_csv(table, sys.stdout)
    except UnicodeEncodeError:
        raise UsageError(
            f"The predictions have letters that standard output, in {sys.stdout.encoding}, cannot hold.",
            "Write them to a file with -o, or set PYTHONUTF8=1.",
        ) from None


@contextmanager
def _scored_here(
    place: "Workspace",
    spec: "Spec",
    data: Path | str | None,
    version: int | None,
    keep: list[str],
    additions: list[str],
) -> "Iterator[tuple[Path, ModelVersion]]":
    from retrainer.core.deploying.predictions_file import rows_to_score
    from retrainer.core.deploying.rollout import in_service
    from retrainer.core.registry.rollback import follow_alias
    from retrainer.core.workspace.state_folder import connection_for

    if isinstance(data, str):
        raise UsageError(f"{data} is in Azure.", "Download it, or add --batch.")
    connection = connection_for(spec)
    follow_alias(place, spec.name)
    versions = [v for v in place.models.versions(spec.name) if version in (None, v.version)]
    if not versions:
        if version is None:
            raise UsageError(f"{spec.name} has no registered model yet.", "Train one with `retrainer run`.")
        raise UsageError(f"{spec.name} has no version {version}.", "`retrainer model list` shows them.")
    model = in_service(place, spec, versions[-1]) if version is None else versions[-1]
    if model != versions[-1]:
        note(
            f"Version {versions[-1].version} is the champion, but the online endpoint does not serve it yet."
        )
    here = open_connection(connection.model_copy(update={"workspace": "local"}))
    # Imported here because that call says why where the local workspace cannot be imported.
    from retrainer.backends.local import batch_predict
    from retrainer.backends.local.state.layout import Layout

    with here.in_use(writes=False), tempfile.TemporaryDirectory() as scratch:
        table, variables = Path(scratch, "predictions.csv"), spec.train.environment_variables
        layout = Layout(connection.home, connection.withheld_env)
        with rows_to_score(place, spec, model, data, keep, table) as rows:
            batch_predict.predict(place, layout, model, Path(rows), table, variables, spec, additions)
        yield table, model


def _records(table: Path, model: "ModelVersion") -> Iterator[dict[str, object]]:
    """Kept columns, labels and reasons are text, and so is any other cell that is no number."""
    from retrainer.core.deploying.predictions_file import PREDICTION, rows_of
    from retrainer.programs.portable.cells.canonical import is_number

    classes = bool(model.lineage and model.lineage.data.task == "classification")
    names = next(rows := rows_of(table))
    texts = {*names[: names.index(PREDICTION) + classes], *(f"reason_{n}" for n in (1, 2, 3))}
    for row in rows:
        yield {
            name: cell if name in texts else float(cell) if is_number(cell) else cell or None
            for name, cell in zip(names, row, strict=True)
        }
