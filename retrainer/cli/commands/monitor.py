"""`monitor` and `history`."""

from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, SpecFile, WorkspaceName, open_spec
from retrainer.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from retrainer.core.records import MonitorResult

_SHOWN_PERIODS = 8


def monitor(
    force: Annotated[bool, typer.Option("--force", help="Start a job even if nothing has changed.")] = False,
    spec: SpecFile = DEFAULT_SPEC,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Score what was served against the labels that have arrived."""
    from retrainer.cli.display import PlainLines
    from retrainer.core.base.events import listening
    from retrainer.core.monitoring.measurement import monitored_versions
    from retrainer.core.workspace.state_folder import home_beside

    loaded, place = open_spec(spec, None, workspace)
    # The flow checks this too, but only after Prefect has started.
    monitored_versions(place, loaded)
    from retrainer.deployments.run_once import from_a_command
    from retrainer.flows import monitor as flow

    with listening(PlainLines()), from_a_command(home_beside(loaded.file)):
        result = flow(str(loaded.file), force, workspace)
    if as_json:
        print_json(result)
    else:
        _summarise(result)


def history(spec: SpecFile = DEFAULT_SPEC, workspace: WorkspaceName = None, as_json: AsJson = False) -> None:
    """Write the page of a model over time, and print its path."""
    from retrainer.core.report.history import write_history
    from retrainer.core.workspace.state_folder import home_beside

    loaded, place = open_spec(spec, None, workspace)
    page = write_history(place, home_beside(loaded.file), loaded)
    if as_json:
        print_json({"report": str(page)})
    else:
        say(str(page))


def _summarise(result: "MonitorResult") -> None:
    from retrainer.core.records.formatting import describe_rival

    def number(value: float | None) -> str:
        return "" if value is None else f"{value:.4f}"

    say(f"\n{result.status}: {result.reason}\n")
    rows = [
        (
            *(str(each.start), str(each.version), f"{each.predicted_rows:,}", f"{each.labelled_share:.0%}"),
            *(number(each.score), number(each.expected), each.status),
        )
        for each in result.periods[-_SHOWN_PERIODS:]
    ]
    if rows:
        print_table(("from", "version", "predictions", "labelled", result.metric, "expected", "status"), rows)
        say()
    for rival in result.rivals:
        say(f"{describe_rival(rival)}\n")
    say(f"The model's history: {result.report}")
