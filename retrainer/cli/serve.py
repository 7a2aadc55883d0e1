"""`serve`."""

import signal
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, WorkspaceName
from retrainer.cli.output import local_time, note, say
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.progress import Event


def serve(
    specs: Annotated[
        list[Path] | None, typer.Option("--spec", metavar="FILE", help="A spec to serve. May be repeated.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="For the Prefect server that this starts: 4200."),
    ] = None,
    workspace: WorkspaceName = None,
    mlflow: Annotated[bool, typer.Option(help="Start MLflow's UI for a local workspace.")] = True,
    pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Leave the runs to this Prefect work pool's workers.")
    ] = None,
    job_variables: Annotated[
        list[str] | None,
        typer.Option("--job-variable", metavar="KEY=VALUE", help="For the work pool. May be repeated."),
    ] = None,
) -> None:
    """Retrain on a schedule, from Prefect's UI, and when new data arrives."""
    from retrainer.core.progress import listening
    from retrainer.core.spec import load_spec
    from retrainer.core.spec.loading import load_settings

    loaded = [load_spec(file, (), workspace) for file in specs or [DEFAULT_SPEC]]
    if job_variables and not pool:
        raise UsageError("--job-variable is for a work pool.", "Name one with --pool.")
    given = load_settings(job_variables or (), "--job-variable")
    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def interrupt(*_: object) -> None:
        # A second signal must not cut the clean-up short.
        for number in stops:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = {number: signal.getsignal(number) for number in stops}
    try:
        for number in stops:
            # As under nohup.
            if before[number] != signal.SIG_IGN or number.name != "SIGHUP":
                signal.signal(number, interrupt)
        with suppress(KeyboardInterrupt), listening(_show):
            from retrainer.deployments.service import serving

            with serving(
                loaded, workspace=workspace, port=port, mlflow_ui=mlflow, pool=pool, job_variables=given
            ) as service:
                width = max(len(link.name) for link in service.links)
                rows = [f"  {k.name:<{width}}  {k.url}  {k.remark}".rstrip() for k in service.links]
                say("\n".join(["Serving. Ctrl-C stops this, and leaves jobs running.", "", *rows, ""]))
                while True:
                    time.sleep(3600)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _show(event: "Event") -> None:
    from retrainer.core.progress import Note, Output

    # A closed terminal must not stop the work that is being reported.
    with suppress(OSError):
        if isinstance(event, Note):
            note(event.text)
        elif isinstance(event, Output):
            say(f"{local_time(datetime.now())}  {event.text.rstrip()}")
