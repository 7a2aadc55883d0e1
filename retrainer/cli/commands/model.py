"""The commands under `model`."""

import json
import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retrainer.cli.commands.approval import approve, reject
from retrainer.cli.commands.deploy import describe, rolled_out, update_running_endpoints
from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    By,
    Overrides,
    Reason,
    SpecFile,
    WorkspaceName,
    open_spec,
)
from retrainer.cli.output import clean, command_line, local_time, note, print_json, print_table, say
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.records import Lineage, ModelVersion
    from retrainer.core.spec import Spec
    from retrainer.core.workspace.protocols import Workspace

Number = Annotated[int, typer.Argument(metavar="VERSION", help="Its number.")]

app = typer.Typer(help="The model's versions.", no_args_is_help=True, rich_markup_mode=None)
app.command()(approve)
app.command()(reject)


@app.command("list")
def list_versions(
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """List the registered versions, oldest first. The last is the champion."""
    from retrainer.core.records.formatting import describe_inputs, describe_origin, describe_score
    from retrainer.core.registry.candidates import candidates, waiting_among

    loaded, place = open_spec(spec, overrides, workspace)
    versions = place.models.versions(loaded.name)
    if chosen := place.models.chosen_by_hand(loaded.name):
        note(f"MLflow's alias was moved to version {chosen}. The next use of the model rolls back to it.")
    if loaded.promote.approval and (waiting := waiting_among(candidates(place.store, loaded.name))):
        note(f"{waiting.name} awaits approval, with {describe_score(waiting.lineage)}.")
    if as_json:
        print_json([_record(version, champion=version is versions[-1]) for version in versions])
        return
    if not versions:
        run = command_line("run", spec, workspace, overrides or ())
        say(f"{loaded.name} has no registered model yet. Train one with: {run}")
        return
    rows = []
    for version in versions:
        label = f"{version.version}{' (champion)' if version is versions[-1] else ''}"
        details = ["", "", "", "outside retrainer"]
        if lineage := version.lineage:
            inputs = describe_inputs(lineage.inputs) or "defaults"
            details = [describe_score(lineage), lineage.data.version, inputs, describe_origin(lineage)]
        rows.append([label, local_time(version.created), *details])
    print_table(("version", "registered", "holdout score", "data", "inputs", "how"), rows)


@app.command()
def promote(
    job: Annotated[
        str, typer.Argument(metavar="JOB", help="A training job, a trial, or a sweep for its best.")
    ],
    reason: Reason = "",
    by: By = "",
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Make a job's model the champion, whatever the gate said."""
    from retrainer.core.records.formatting import signed
    from retrainer.core.registry import manual_promotion

    loaded, place = open_spec(spec, overrides, workspace)
    with place.in_use():
        version, added = manual_promotion.promote(place, loaded, job, signed(by, reason))
        assert version.lineage is not None
        origin = f"version {version.lineage.restores}" if version.lineage.restores else version.lineage.source
        champion = f"{version.name} version {version.version}"
        message = f"{champion} is {'now' if added else 'already'} the champion, with the model of {origin}."
        _announce(place, loaded, version, message, added=added, as_json=as_json)


@app.command()
def rollback(
    to: Annotated[int | None, typer.Option(metavar="N", help="This version, not the one before.")] = None,
    reason: Reason = "",
    by: By = "",
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Register an earlier model again, as a new version. A second step back needs --to."""
    from retrainer.core.registry.rollback import roll_back

    loaded, place = open_spec(spec, overrides, workspace)
    with place.in_use():
        decided = roll_back(place, loaded.name, to, by, reason)
        version = next(each for each in place.models.versions(loaded.name) if each.version == decided.version)
        _announce(place, loaded, version, decided.message, added=decided.added, as_json=as_json)


@app.command()
def restore(
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Register again the versions that the local registry has lost, from their lineage files."""
    from retrainer.core.records.formatting import counted

    loaded, place = open_spec(spec, overrides, workspace)
    with place.in_use():
        restored = place.models.restore(loaded.name)
    if as_json:
        print_json([_record(version, champion=version is restored[-1]) for version in restored])
    elif restored:
        champion = f"{loaded.name} version {restored[-1].version}"
        say(f"Restored {counted(len(restored), 'version')}, and {champion} is the champion.")
    else:
        say(f"The registry has lost no version of {loaded.name}.")


@app.command()
def release(
    to: Annotated[Path, typer.Option(metavar="SPEC", help="The spec of the workspace to release to.")],
    version: Annotated[int | None, typer.Option(metavar="N", help="This version, not the champion.")] = None,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Make a version the champion of another spec's workspace, and deploy it if that spec says so."""
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.lifecycle.release import release as copy
    from retrainer.core.records import Run

    (loaded, source), (other, target) = open_spec(spec, overrides, workspace), open_spec(to, None, None)
    with source.in_use(), target.in_use():
        with listening(PlainLines()):
            champion, added = copy(source, loaded, target, other, version, Run(str(uuid.uuid4())))
        try:
            deployed = rolled_out(target, other, other.deploy.kinds) if other.deploy.kinds else None
        finally:
            _update_pages(target, other, champion)
    if as_json:
        print_json(_record(champion, champion=True) | {"added": added, "deployed": deployed})
        return
    state = "now" if added else "already"
    say(f"That model is {state} the champion there, as {other.name} version {champion.version}.")
    if deployed:
        describe(deployed)


@app.command("spec")
def print_spec(
    version: Number,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Print the spec that made a version, with the overrides of its run."""
    import yaml

    loaded, place = open_spec(spec, overrides, workspace)
    if not (kept := _lineage(place, loaded, version).spec):
        why = "One that was promoted by hand or released has none, and nor has one from before 0.3.0."
        raise UsageError(f"Version {version} has no spec.", why)
    if as_json:
        print_json(json.loads(kept))
    else:
        print(clean(yaml.safe_dump(json.loads(kept), sort_keys=False, allow_unicode=True)), end="")


@app.command()
def retrain(
    version: Number,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Train a version again, on its own data and with its own code, inputs and packages."""
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.registry import retraining

    loaded, place = open_spec(spec, overrides, workspace)
    with place.in_use(), listening(PlainLines()):
        job = retraining.retrain(place, loaded, _lineage(place, loaded, version))
    if as_json:
        print_json({"version": version, "job": job.name, "metrics": job.metrics})
    else:
        register = command_line(f"model promote {job.name}", spec, workspace, overrides or ())
        say(f"Job {job.name} has trained version {version} again. To register its model: {register}")


def _lineage(place: "Workspace", spec: "Spec", number: int) -> "Lineage":
    for each in place.models.versions(spec.name):
        if each.version == number and each.lineage:
            return each.lineage
    raise UsageError(f"retrainer registered no version {number} of {spec.name}.", "`model list` shows them.")


def _announce(
    place: "Workspace", spec: "Spec", version: "ModelVersion", message: str, *, added: bool, as_json: bool
) -> None:
    """And brings the endpoints and the pages up to date, which a command that was killed may not have."""
    print(clean(message), file=sys.stderr if as_json else sys.stdout, flush=True)
    try:
        moved = update_running_endpoints(place, spec, version)
    finally:
        # Last, since a rollback is in a hurry.
        _update_pages(place, spec, version)
    if as_json:
        print_json(_record(version, champion=True) | {"added": added, "deployed": moved})
    elif moved:
        describe(moved)


def _update_pages(place: "Workspace", spec: "Spec", champion: "ModelVersion") -> None:
    """Without a configured server, `serve` tells its own when it next looks."""
    from retrainer.core.errors import RetrainerError, explained
    from retrainer.core.report.history import write_history
    from retrainer.core.workspace.state_folder import home_beside
    from retrainer.deployments.servers.external import tell_of_manual_change

    try:
        with explained():
            write_history(place, home_beside(spec.file), spec)
            tell_of_manual_change(spec, champion)
    except RetrainerError as error:
        note(f"The pages may still name the old champion. {error.cause}")


def _record(version: "ModelVersion", *, champion: bool) -> dict[str, Any]:
    from retrainer.core.records.formatting import describe_rows_seen

    record = version.model_dump(mode="json", exclude={"lineage"}) | {"champion": champion}
    if (lineage := version.lineage) is None:
        return record
    environment = lineage.environment
    return record | {
        "source": lineage.source,
        "run_id": lineage.run_id,
        "data_version": lineage.data.version,
        "data_source": lineage.data.source or None,
        "code": lineage.code,
        "environment": {
            "version": environment.version,
            "python": environment.python,
            "packages": environment.resolved,
        },
        "inputs": lineage.inputs,
        "metric": lineage.metric,
        "score": lineage.score,
        "positive": lineage.data.positive,
        "threshold": lineage.threshold,
        "approval": lineage.approval
        and lineage.approval.model_dump(mode="json", include={"by", "at", "reason"}),
        "released_from": lineage.release
        and lineage.release.model_dump(include={"name", "version", "workspace", "source"}),
        "by_hand": lineage.by_hand,
        "restores": lineage.restores,
        "note": lineage.note,
        "refit_of": lineage.refit_of,
        "trained_rows": lineage.trained_rows if lineage.data.task else None,
        "trained_on": describe_rows_seen(lineage) if lineage.data.task else None,
        "split": lineage.data.preparation.rule.model_dump(mode="json") if lineage.data.task else None,
        "holdout": lineage.holdout,
        "validation": lineage.validation,
    }
