"""`compute list`, `compute ensure`, `compute start` and `compute stop`."""

from pathlib import Path
from typing import Annotated

import typer

from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    Overrides,
    SpecFile,
    WorkspaceName,
    open_near,
    open_spec,
)
from retrainer.cli.output import note, print_json, print_table, say
from retrainer.core.errors import UsageError

app = typer.Typer(help="The workspace's compute targets.", no_args_is_help=True, rich_markup_mode=None)

TargetName = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="A compute instance. The spec's, if omitted.")
]


@app.command("list")
def list_targets(
    spec: SpecFile = DEFAULT_SPEC, workspace: WorkspaceName = None, as_json: AsJson = False
) -> None:
    """List the targets with their state, nodes and jobs."""
    targets = open_near(spec, workspace).resources.targets()
    if as_json:
        print_json(targets)
        return
    rows = [
        (
            t.name,
            t.type,
            t.size or "",
            t.state,
            "" if t.nodes is None else f"{t.nodes} of {t.max_nodes}",
            t.running_jobs,
            t.queued_jobs,
        )
        for t in targets
    ]
    print_table(("name", "type", "size", "state", "nodes", "running", "queued"), rows)


@app.command()
def ensure(
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Create the spec's target if it is missing, and say where one that exists differs."""
    from retrainer.core.records.formatting import describe_compute

    loaded, place = open_spec(spec, overrides, workspace)
    place.check(loaded)
    compute = place.resources.ensure_compute(loaded)
    if compute.type == "computeinstance":
        place.resources.start(compute.name)
    note(*compute.notes)
    if as_json:
        print_json(compute)
    else:
        say(f"Ready: {describe_compute(compute)}.")


@app.command()
def start(
    name: TargetName = None,
    spec: SpecFile = DEFAULT_SPEC,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Start a compute instance, and wait until it runs."""
    name = name or _named_in(spec, workspace)
    open_near(spec, workspace).resources.start(name)
    _report(name, "running", as_json=as_json)


@app.command()
def stop(
    name: TargetName = None,
    spec: SpecFile = DEFAULT_SPEC,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Stop a compute instance, with whatever runs on it, and wait for that."""
    name = name or _named_in(spec, workspace)
    open_near(spec, workspace).resources.stop(name)
    _report(name, "stopped", as_json=as_json)


def _named_in(spec: Path, workspace: str | None) -> str:
    from retrainer.core.spec import load_spec

    name = load_spec(spec, workspace=workspace).compute.name
    if name is None:
        raise UsageError(
            "The spec names no compute target.", "Name one: `retrainer compute list` shows them."
        )
    return name


def _report(name: str, state: str, *, as_json: bool) -> None:
    if as_json:
        print_json({"name": name, "state": state})
    else:
        say(f"{name} is {state}.")
