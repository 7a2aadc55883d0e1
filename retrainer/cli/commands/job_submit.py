"""`job submit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    SpecFile,
    WorkspaceName,
    connection_near,
    open_connection,
)
from retrainer.cli.output import clean, command_line, interruptible, note, print_json, print_table, say, tell

if TYPE_CHECKING:
    from retrainer.core.base.events import Event
    from retrainer.core.records import Connection
    from retrainer.core.spec.job_files.loading import Submission


def submit(
    file: Annotated[Path, typer.Option("--file", "-f", metavar="FILE", help="An Azure ML job file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a key of the file, as in inputs.x.path=data.csv"
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the job. Starts nothing.")
    ] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Return once the job is submitted.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Start a new job even if this one has run.")] = False,
    spec: SpecFile = DEFAULT_SPEC,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Run an Azure ML job file as written, and follow its log."""
    from retrainer.cli.commands.job import job_record
    from retrainer.core.base.events import listening
    from retrainer.core.jobs.kinds.job_file import follow, job_result_of, submit_job_file, warnings_about
    from retrainer.core.spec.job_files.loading import load_job_file

    loaded, connection = load_job_file(file, overrides or ()), connection_near(spec, workspace)
    note(*warnings_about(loaded))
    if dry_run:
        _show(loaded, connection, force=force, as_json=as_json)
        return
    place = open_connection(connection)
    with interruptible():
        with listening(lambda event: _relay(event, to_errors=True)), place.in_use():
            work = submit_job_file(place.jobs, place.request_for(loaded), loaded.name, force=force)
        job = work.job
        again = "It has run before, with the same code and inputs. --force runs it again."
        state = f"is {job.status}. {again if work.reused and job.finished else job.url or ''}"
        tell(f"Job {job.name} {state}".strip())
        if not no_wait:
            with listening(lambda event: _relay(event, to_errors=as_json)):
                work = follow(place.jobs, work)
    result = job_record(work.job) | job_result_of(place.jobs, work).model_dump(mode="json")
    if as_json:
        print_json(result)
    elif work.job.finished:
        _summarise(result)
    else:
        say(f"Follow it with: {command_line(f'job logs {job.name} -f', spec, workspace)}")


def _show(file: "Submission", connection: "Connection", *, force: bool, as_json: bool) -> None:
    import yaml

    from retrainer.backends import review_job_file
    from retrainer.core.jobs.kinds.job_file import render_job_file

    notices, obstacles = review_job_file(file, workspace := connection.workspace)
    note(*notices, *(f"This would stop a real run. {each}" for each in obstacles))
    # Azure decides for itself which steps to reuse.
    has_steps = file.type == "pipeline" and workspace == "local" and not obstacles
    steps = open_connection(connection).planned_steps(file, force=force) if has_steps else []
    if as_json:
        found = {"workspace": workspace, "notes": notices, "obstacles": obstacles}
        print_json(render_job_file(file) | found | {"steps": [each.model_dump() for each in steps]})
    elif steps:
        plans = [(e.name, "reused" if e.reused else "run", e.job or e.why) for e in steps]
        print_table(("step", "would be", "job, or why"), plans)
    else:
        say(yaml.safe_dump(render_job_file(file), sort_keys=False, allow_unicode=True, width=1000).rstrip())


def _relay(event: "Event", *, to_errors: bool) -> None:
    from retrainer.core.base.events import Note, Output

    stream = sys.stderr if to_errors else sys.stdout
    if isinstance(event, Note):
        note(event.text)
    elif isinstance(event, Output):
        print(clean(event.text).removesuffix("\n"), file=stream, flush=True)


def _summarise(result: dict[str, Any]) -> None:
    from retrainer.core.records.formatting import describe_inputs

    best = next((trial for trial in result["trials"] if trial["best"]), None)
    facts = {"best trial": f"{best['name']}: {describe_inputs(best['inputs'])}"} if best else {}
    facts |= {"metrics": describe_inputs(result["metrics"])} if result["metrics"] else {}
    for step in result["steps"]:
        facts[f"step {step['name']}"] = f"{'reused' if step['reused'] else step['status']}: {step['job']}"
    facts |= {f"outputs.{name}": path for name, path in result["outputs"].items()}
    say(f"Job {result['name']} {result['status']}.")
    for label, fact in facts.items():
        say(f"  {label:<{max(map(len, facts))}}  {fact}")
