"""`model list`."""

from typing import TYPE_CHECKING, Any

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, SpecFile, WorkspaceName, opened
from retrainer.cli.output import command_line, local_time, print_json, print_table, say

if TYPE_CHECKING:
    from retrainer.core.records import ModelVersion

app = typer.Typer(help="The model's versions.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_versions(
    spec: SpecFile = DEFAULT_SPEC, workspace: WorkspaceName = None, as_json: AsJson = False
) -> None:
    """List the registered versions, oldest first. The last is the champion."""
    from retrainer.core.home import connection_for
    from retrainer.core.spec import load_spec
    from retrainer.core.wording import describe_inputs

    loaded = load_spec(spec, workspace=workspace)
    versions = opened(connection_for(loaded)).models.versions(loaded.name)
    if as_json:
        print_json([_record(version, champion=version is versions[-1]) for version in versions])
        return
    if not versions:
        say(f"{loaded.name} has no registered model yet. Train one with: {command_line('run', spec)}")
        return
    rows = []
    for version in versions:
        label = f"{version.version}{' (champion)' if version is versions[-1] else ''}"
        details = ["", "", "registered outside retrainer"]
        if lineage := version.lineage:
            score = f"{lineage.metric} {lineage.holdout[lineage.metric]:.4f}"
            details = [score, lineage.data.version, describe_inputs(lineage.inputs) or "defaults"]
        rows.append([label, local_time(version.created), *details])
    print_table(("version", "registered", "holdout score", "data", "inputs"), rows)


def _record(version: "ModelVersion", *, champion: bool) -> dict[str, Any]:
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
        "score": lineage.holdout.get(lineage.metric),
        "holdout": lineage.holdout,
        "validation": lineage.validation,
    }
