"""`deploy`, and moving the endpoints after the champion is changed by hand."""

import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, Overrides, SpecFile, WorkspaceName, open_spec
from retrainer.cli.output import command_line, interruptible, print_json, say
from retrainer.core.errors import RetrainerError, UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Deployed, ModelVersion
    from retrainer.core.spec import Spec
    from retrainer.core.spec.sections.deploy import Kind
    from retrainer.core.workspace.protocols import Workspace


def deploy(
    stop: Annotated[bool, typer.Option("--stop", help="Take the endpoints down.")] = False,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Make the spec's endpoints serve the champion."""

    loaded, place = open_spec(spec, overrides, workspace)
    if stop:
        _stop(place, loaded, as_json=as_json)
        return
    if not loaded.deploy.kinds:
        raise UsageError(f"{spec.name} has no endpoint.", "Add `deploy: {online: true}`, or `{batch: true}`.")
    with place.in_use():
        deployed = rolled_out(place, loaded, loaded.deploy.kinds)
    if as_json:
        record = deployed.model_dump(mode="json")
        if deployed.online:
            record["online"]["key"] = place.online.key(deployed.online.name)
        print_json(record)
        return
    describe(deployed)
    if deployed.online:
        again = command_line("deploy --json", spec, workspace, overrides or ())
        say(f"Its key is in what this prints: {again}")


def update_running_endpoints(place: "Workspace", spec: "Spec", champion: "ModelVersion") -> "Deployed | None":
    """Moves the endpoints that are up, and starts none."""
    from retrainer.core.deploying.rollout import running_endpoints

    try:
        kinds = running_endpoints(place, spec)
        return rolled_out(place, spec, kinds) if kinds else None
    except RetrainerError as error:
        raise RetrainerError(
            f"Version {champion.version} is the champion, but an endpoint has not followed. {error.cause}",
            "Fix the cause and run `retrainer deploy`.",
            error.log,
        ) from None


def describe(deployed: "Deployed") -> None:
    for each in filter(None, (deployed.online, deployed.batch)):
        where = "" if each.url.startswith("file:") else f" at {each.url}"
        say(f"{each.name} {'now' if each.changed else 'still'} serves version {each.version}{where}")


def rolled_out(place: "Workspace", spec: "Spec", kinds: "Sequence[Kind]") -> "Deployed":
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.deploying import rollout
    from retrainer.core.records import Run

    with (
        interruptible("Two deployments may be up until you run `retrainer deploy`."),
        listening(PlainLines()),
    ):
        return rollout.deploy(place, spec, Run(str(uuid.uuid4())), kinds)


def _stop(place: "Workspace", spec: "Spec", *, as_json: bool) -> None:
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.deploying.rollout import take_down

    with listening(PlainLines()):
        stopped = take_down(place, spec)
    if as_json:
        print_json({"stopped": stopped})
        return
    for name in stopped:
        say(f"{name} is down.")
    if not stopped:
        say("Nothing was stopped.")
    elif spec.deploy.kinds:
        say("The next run brings it back, unless you remove `deploy` from the spec.")
