"""`demo` and `init`: the two ways to a first spec."""

from pathlib import Path
from typing import Annotated

import typer

from retrainer.cli.commands.run import run_with_display, summarise
from retrainer.cli.options import DEFAULT_SPEC, AsJson, ReadingOverrides, SpecFile
from retrainer.cli.output import command_line, note, print_json, say
from retrainer.core.errors import UsageError

DEMO_FOLDER = Path("retrainer-demo")


def demo(as_json: AsJson = False) -> None:
    """Write an example project into ./retrainer-demo and run it."""
    from retrainer.deployments.demo import DATA_FILE, write_demo

    spec = write_demo(DEMO_FOLDER)
    result = run_with_display(spec, [], force=False, workspace=None)
    if as_json:
        print_json(result)
    else:
        summarise(result, spec, sample=str(DEMO_FOLDER / DATA_FILE))


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A file, a folder or a glob.")],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    name: Annotated[str | None, typer.Option(help="The model's name. The file's, if omitted.")] = None,
    horizon: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1024, help="Forecast this many rows of each series.")
    ] = None,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: ReadingOverrides = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the spec if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented spec that fits a data file."""
    from retrainer.core.base.atomic_files import write_atomically
    from retrainer.core.spec.loading import load_reading
    from retrainer.core.spec.scaffold import draft_spec

    if spec.exists() and (not force or (data.exists() and spec.samefile(data))):
        raise UsageError(
            f"{spec} already exists.", "Name another file with --spec, or replace it with --force."
        )
    draft = draft_spec(
        data, target, name, spec.absolute().parent, load_reading(None, overrides or ()), horizon
    )
    note(*draft.notes)
    spec.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(spec, draft.text)
    if as_json:
        print_json(
            {"spec": str(spec.absolute()), "task": draft.task, "rows": draft.rows, "split": draft.split}
        )
        return
    say(f"Wrote {spec}: {draft.task} from {draft.rows:,} rows, split {draft.split}.\n\nNext:")
    say(f"  see what would run  {command_line('plan', spec)}")
    say(f"  train               {command_line('run', spec)}")
