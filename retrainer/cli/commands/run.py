"""`plan` and `run`."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    By,
    Force,
    Overrides,
    Reason,
    SpecFile,
    WorkspaceName,
    open_spec,
    with_rows,
)
from retrainer.cli.output import command_line, interruptible, note, print_json, print_table, say
from retrainer.core.errors import RowsStoppedError

if TYPE_CHECKING:
    from retrainer.core.records.results import RunResult
    from retrainer.core.spec import Spec

# A result's own suggestions do not know how its run was called.
_SUGGESTION = re.compile(r"retrainer ((?:model (?:approve|promote)|run --accept-rows) [\w-]+)")


def plan(
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    force: Force = False,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run would reuse, create and at worst cost. Changes nothing."""
    from retrainer.core.lifecycle.plan import make_plan
    from retrainer.core.records.formatting import counted

    loaded, place = open_spec(spec, overrides, workspace)
    with with_rows(loaded) as taken:
        planned = make_plan(place, taken, force=force)
    note(*planned.notes)
    if as_json:
        print_json(planned)
        return
    print_table(
        ("step", "action", "name", "why"), [(s.step, s.action, s.name or "", s.why) for s in planned.steps]
    )
    say()
    if planned.steps[0].action == "refuse":
        say("A run would not start. Lower the limits on time, or raise the budget.")
    elif any(step.action == "refuse" for step in planned.steps):
        say("A run would stop at the refused step. Fix the cause, or pass --force.")
    elif planned.max_new_jobs == 0:
        say("A run would start no job.")
    else:
        trials = f", with {counted(planned.max_new_trials, 'trial')}" if planned.max_new_trials else ""
        hours = planned.max_node_hours
        money = (
            ""
            if planned.max_cost is None
            else f", or {planned.max_cost:,.2f} {planned.currency} at list price"
        )
        cost = (
            "Set train.limits.timeout to bound their time."
            if hours is None
            else f"At worst {hours:.3g} node-hours{money}."
        )
        say(f"A run would start at most {counted(planned.max_new_jobs, 'job')}{trials}. {cost}")
    if standing := planned.standing_cost:
        machines = f"{standing.instances} x {standing.instance_type}"
        price = (
            "whose price Azure does not give"
            if standing.per_hour is None
            else f"{standing.per_hour:,.2f} {standing.currency} an hour "
            f"or {standing.per_month:,.0f} a month at list price"
        )
        say(f"The online endpoint keeps {machines} running, {price}. A rollout doubles that while it lasts.")
        if standing.quota_cores:
            say(
                f"It holds {standing.quota_cores} cores of quota, "
                f"and {standing.rollout_quota_cores} in a rollout."
            )
    if planned.max_batch_node_hours:
        say(f"Each batch scoring job takes at worst {planned.max_batch_node_hours:.3g} node-hours.")
    if planned.max_monitor_node_hours:
        say(f"Each monitor job takes at worst {planned.max_monitor_node_hours:.3g} node-hours.")


def run(
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    force: Force = False,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
    accept_rows: Annotated[
        str,
        typer.Option(
            metavar="JOB", help="Accept the new rows that this check job stopped.", show_default=False
        ),
    ] = "",
    reason: Reason = "",
    by: By = "",
) -> None:
    """Run the lifecycle once."""
    from retrainer.core.records.results import IncomparableError

    failure: dict[str, Any] = {}
    try:
        result = run_with_display(
            spec, overrides or [], force=force, workspace=workspace, accepting=(accept_rows, by, reason)
        )
    except IncomparableError as error:
        result, failure = (
            error.result,
            {"error": error.cause, "remedy": error.remedy, "exit_code": error.exit_code},
        )
    if as_json:
        print_json(result.model_dump(mode="json") | failure)
    else:
        summarise(result, spec, workspace=workspace, overrides=overrides or ())
    if failure:
        raise SystemExit(failure["exit_code"])


def run_with_display(
    spec: Path,
    overrides: list[str],
    *,
    force: bool,
    workspace: str | None,
    accepting: tuple[str, str, str] = ("", "", ""),
) -> "RunResult":
    from retrainer.cli.display import showing_progress
    from retrainer.core.lifecycle.preflight import check_spec
    from retrainer.core.report.runs import recording_refusal
    from retrainer.core.workspace.state_folder import home_beside

    # The flow checks these too, but only after Prefect has started.
    with recording_refusal(spec, bool(overrides)):
        loaded, place = open_spec(spec, overrides, workspace)
        check_spec(loaded)
    home = home_beside(loaded.file)
    place.check(loaded)
    try:
        with (
            interruptible("Run this again to go on: finished jobs are reused."),
            place.in_use(),
            showing_progress(),
        ):
            from retrainer.deployments.run_once import run_once

            return run_once(
                loaded.file,
                home,
                overrides,
                force=force,
                workspace=workspace,
                accepting=accepting,
                warm_up=place.warm_up if force or _looks_changed(loaded, home) else tuple,
            )
    except RowsStoppedError as error:
        raise RowsStoppedError.of(
            error.cause, error.job, command_line("run", spec, workspace, overrides)
        ) from None


def _looks_changed(spec: "Spec", home: Path) -> bool:
    """A guess from the files' times. If it is wrong, a few seconds are lost."""
    from retrainer.core.report.writing import latest_result
    from retrainer.programs.reader.parts import parts_present

    if (last := latest_result(home, spec.name)) is None:
        return True
    data = parts_present(spec.data.path, whole=True).values() if isinstance(spec.data.path, Path) else ()
    with suppress(OSError):
        return any(file.stat().st_mtime > last.ended.timestamp() for file in (spec.file, *data))
    return True


def summarise(
    result: "RunResult",
    spec: Path,
    sample: str = "NEW_ROWS.csv",
    workspace: str | None = None,
    overrides: Sequence[str] = (),
) -> None:
    from retrainer.core.records.formatting import counted, describe_inputs, describe_standing

    def next_command(words: str) -> str:
        return command_line(words, spec, workspace, overrides)

    model = result.model
    champion = f"{model.name} version {model.version}" if model else ""
    verb = "is now" if result.outcome == "promoted" else "is still"
    say(
        f"\n{result.outcome}: "
        + (f"{champion} {verb} the champion." if model else "there is no champion yet.")
    )
    for line in (result.reason, *result.notices, *result.details):
        say(_SUGGESTION.sub(lambda found: next_command(found[1]), line))
    started = sum(not job.reused for job in result.jobs)
    facts = {"jobs": f"{started} started, {len(result.jobs) - started} reused"}
    if fresh := result.champion_on_new_rows:
        facts["new rows"] = describe_standing(fresh)
    if best := next((trial for trial in result.trials if trial.best), None):
        won = best.name == result.source or result.ensemble
        beaten = "" if won else "; the training job did as well or better"
        facts["best trial"] = (
            f"{describe_inputs(best.inputs)} (of {counted(len(result.trials), 'trial')}{beaten})"
        )
    if mean := result.ensemble:
        cost = f"{mean.row_milliseconds:.0f} ms for one row, {mean.megabytes:.1f} MB"
        facts["ensemble"] = f"{counted(len(mean.members), 'trial')}; {cost}"
    if model:
        facts["model"] = str(model.path or model.uri)
    if result.deployed and result.deployed.online:
        facts["endpoint"] = result.deployed.online.url
    studio = next((job.url for job in result.jobs if job.url and result.source.startswith(job.name)), None)
    facts["report"] = str(result.report)
    say()
    for label, fact in facts.items():
        say(f"  {label:<11}{fact}")

    steps = {}
    if model:
        title, words = (
            ("forecast", "") if result.data.series else ("score new rows", f" {shlex.quote(sample)}")
        )
        steps[title] = next_command(f"predict{words}")
    if "endpoint" in facts:
        steps["get its key"] = next_command("deploy --json")
    if result.outcome == "unchanged":
        steps["retrain anyway"] = next_command("run --force")
    elif result.outcome == "awaiting_approval":
        steps["approve it"] = next_command(f"model approve {result.source}")
        steps["reject it"] = next_command(f"model reject {result.source}")
    elif result.outcome != "promoted":
        steps["register it anyway"] = next_command(f"model promote {result.source}")
    if result.outcome == "promoted" and model and model.version > 1:
        steps["undo this"] = next_command(f"model rollback --to {model.version - 1}")
    if model:
        steps["list the versions"] = next_command("model list")
    steps["browse the runs"] = studio or command_line("serve", spec, workspace)
    say("\nNext:")
    for label, command in steps.items():
        say(f"  {label:<20}{command}")
