"""The `retrainer` command."""

import atexit
import gc
import io
import json
import os
import sys
from typing import Annotated

import typer

from retrainer import __version__
from retrainer.cli.commands import (
    backtest,
    compute,
    deploy,
    doctor,
    export,
    init,
    inspect,
    job,
    job_submit,
    model,
    monitor,
    predict,
    run,
    serve,
    status,
)
from retrainer.cli.commands.gc import gc as collect_garbage
from retrainer.cli.output import clean
from retrainer.core.errors import RetrainerError, explain

app = typer.Typer(
    help="Keep a model fresh, without paying twice or shipping a bad batch.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init.demo,
    init.init,
    inspect.inspect,
    doctor.doctor,
    run.plan,
    run.run,
    backtest.backtest,
    status.status,
    serve.serve,
    serve.secret,
    deploy.deploy,
    predict.predict,
    monitor.monitor,
    monitor.history,
    export.export,
    collect_garbage,
):
    app.command()(command)
job.app.command()(job_submit.submit)
app.add_typer(model.app, name="model")
app.add_typer(job.app, name="job")
app.add_typer(compute.app, name="compute")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"retrainer {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Most of a command is imports, which make many objects and little garbage.
    gc.set_threshold(100_000)
    # Or Python would go through them all once more as it exits.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        # As on standard error: a letter that the locale lacks must not end a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="retrainer")
    except BrokenPipeError:
        # Such as `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        expected = explain(error)
        if expected is None:
            raise
        _report(expected)
        sys.exit(expected.exit_code)


def _report(error: RetrainerError) -> None:
    log = [f"  | {line}" for line in error.log.splitlines()]
    print(clean("\n".join([f"Error: {error.cause}", *log, error.remedy]).rstrip()), file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": error.cause, "remedy": error.remedy, "exit_code": error.exit_code}))
