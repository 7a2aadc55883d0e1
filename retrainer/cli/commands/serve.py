"""`serve`."""

import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, SpecFile, WorkspaceName, load_specs
from retrainer.cli.output import clean, command_line, local_time, note, print_json, say
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.base.events import Event
    from retrainer.core.spec import Spec
    from retrainer.deployments.serve.service import Link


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
    as_json: AsJson = False,
) -> None:
    """Retrain on a schedule, from Prefect's UI, and when new data arrives."""
    from retrainer.core.base.events import listening
    from retrainer.core.spec.loading import load_settings

    loaded, broken = load_specs(specs, workspace)
    if not loaded:
        raise next(iter(broken.values()))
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
        with suppress(KeyboardInterrupt), listening(partial(_show, sys.stderr if as_json else sys.stdout)):
            from retrainer.deployments.serve.service import serving

            with serving(
                loaded,
                workspace=workspace,
                port=port,
                mlflow_ui=mlflow,
                pool=pool,
                job_variables=given,
                broken=broken,
            ) as links:
                _print_links(links, loaded[0], as_json=as_json)
                while True:
                    time.sleep(3600)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _print_links(links: "list[Link]", spec: "Spec", *, as_json: bool) -> None:
    from retrainer.core.workspace.service_secret import stored_secret
    from retrainer.core.workspace.state_folder import home_beside

    if as_json:
        print_json({"links": [asdict(link) for link in links]})
        sys.stdout.flush()
        return
    width = max(len(link.name) for link in links)
    rows = [f"  {link.name:<{width}}  {link.page or link.url}  {link.remark}".rstrip() for link in links]
    say("\n".join(["Serving. Ctrl-C stops this, and leaves jobs running.", "", *rows, ""]))
    found = stored_secret(home_beside(spec.file), spec.name)
    if found and found.in_use and sys.stdout.isatty():
        say(f"Paste this where a page asks for a password: {found.made}\n")
    elif found and found.in_use:
        say(
            f"Where a page asks for a password, paste what this prints: {command_line('secret', spec.file)}\n"
        )


def secret(spec: SpecFile = DEFAULT_SPEC) -> None:
    """Print the secret that the servers of `serve` ask for."""
    from retrainer.core.spec.loading import load_name
    from retrainer.core.workspace.service_secret import stored_secret
    from retrainer.core.workspace.state_folder import home_beside

    if (found := stored_secret(home_beside(spec), load_name(spec) or "")) is None:
        raise UsageError(f"You have not served {spec} yet.", "`retrainer serve` makes the secret.")
    if not found.in_use:
        raise UsageError(
            "The service asks for your own secret, which retrainer does not keep.",
            "`serve` took it from PREFECT_SERVER_API_AUTH_STRING or PREFECT_API_AUTH_STRING.",
        )
    say(found.made)


def _show(stream: TextIO, event: "Event") -> None:
    from retrainer.core.base.events import Note, Output

    # A closed terminal must not stop the work that is being reported.
    with suppress(OSError):
        if isinstance(event, Note):
            note(event.text)
        elif isinstance(event, Output):
            print(clean(f"{local_time(datetime.now())}  {event.text.rstrip()}"), file=stream, flush=True)
