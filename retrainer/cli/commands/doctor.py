"""`doctor`."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, Overrides, SpecFile, WorkspaceName
from retrainer.cli.output import clean, interruptible, print_json, print_table, say, tell

if TYPE_CHECKING:
    from retrainer.core.base.events import Event
    from retrainer.core.records.diagnosis import Check, Diagnosis, SmokeCost


def doctor(
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Also run the smallest real lifecycle. On Azure that costs money.")
    ] = False,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Check the spec, the data and the workspace. Creates nothing, unless --smoke is given."""
    from retrainer.core.base.events import listening
    from retrainer.deployments.doctor import diagnose, versions

    if not as_json:
        say(", ".join(f"{name} {version}" for name, version in versions().items()) + "\n")
    with interruptible(), listening(_show_job):
        found = diagnose(spec, overrides or (), workspace, smoke=smoke, listener=partial(_show, as_json))
    if as_json:
        print_json(found)
    else:
        _summarise(found)
    raise typer.Exit(0 if found.ok else 1)


def _show(as_json: bool, found: "Check | SmokeCost") -> None:
    from retrainer.core.records.diagnosis import SmokeCost

    if isinstance(found, SmokeCost):
        _state_cost(found, sys.stderr if as_json else sys.stdout)
        return
    line = f"{found.status:<9}{found.name:<17}{found.detail} {found.remedy or ''}".rstrip()
    if not as_json:
        say(line)
    elif found.name == "clean-up":
        # After Ctrl-C there is no JSON to say what is left.
        tell(line)


def _state_cost(cost: "SmokeCost", stream: TextIO) -> None:
    money = "" if cost.max_cost is None else f", or {cost.max_cost:,.2f} {cost.currency} at list price"
    text = (
        f"\nThe smoke test {cost.name} runs on {cost.compute}. At worst it takes "
        f"{cost.max_node_hours:.2g} node-hours{money}, beside building its environment. Ctrl-C stops it.\n"
    )
    print(clean(text), file=stream, flush=True)


def _show_job(event: "Event") -> None:
    from retrainer.core.records.jobs import JobStarted

    if isinstance(event, JobStarted):
        tell(f"  waiting for {event.job.name}")


def _summarise(found: "Diagnosis") -> None:
    if found.assumptions:
        say()
        rows = [(each.id, each.status, f"{each.claim}. {each.detail}") for each in found.assumptions]
        print_table(("assumption", "result", "claim"), rows)
        say("A smoke test does not reach the other rows of docs/azure-assumptions.md.")
    failed = [each.name for each in found.checks if each.status == "failed"]
    failed += [each.id for each in found.assumptions if each.status == "refuted"]
    say(f"\nNot ready: {', '.join(failed)}." if failed else "\nReady.")
