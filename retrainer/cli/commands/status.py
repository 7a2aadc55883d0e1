"""`status`."""

from pathlib import Path
from typing import Annotated

import typer

from retrainer.cli.options import AsJson, WorkspaceName, load_specs, open_connection
from retrainer.cli.output import local_time, note, print_json_list, print_table


def status(
    specs: Annotated[
        list[Path] | None, typer.Option("--spec", metavar="FILE", help="A spec to show. May be repeated.")
    ] = None,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Show each model's state, with the urgent ones first."""
    from retrainer.core.records.formatting import rounded
    from retrainer.core.report.front_page import statuses
    from retrainer.core.report.status import disk_warning
    from retrainer.core.workspace.state_folder import connection_for, home_beside

    loaded, broken = load_specs(specs, workspace)
    found = statuses(loaded, broken, lambda spec: open_connection(connection_for(spec)))
    note(*filter(None, map(disk_warning, {home_beside(each.file) for each in loaded})))
    if as_json:
        print_json_list(each.model_dump(mode="json") for each in found)
        return
    rows = [
        (
            *(each.name, each.state, each.champion or "", each.serving or ""),
            "" if each.age_days is None else f"{each.age_days:.0f}d",
            "" if each.score is None else f"{each.metric} {rounded(each.score)}",
            *(
                local_time(t)[:-3] if t else ""
                for t in (each.last_run and each.last_run.ended, each.next_run)
            ),
            "" if each.state == "ok" else f"{each.reason} {each.waiting_live}".strip(),
        )
        for each in found
    ]
    print_table(("name", "state", "champion", "serving", "age", "score", "last run", "next run", "why"), rows)
