"""`job list`, `job logs` and `job cancel`."""

import json
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retrainer.cli.options import (
    DEFAULT_SPEC,
    AsJson,
    SpecFile,
    WorkspaceName,
    open_near,
)
from retrainer.cli.output import clean, local_time, print_json, print_table, say

if TYPE_CHECKING:
    from retrainer.core.records import JobEntry
    from retrainer.core.workspace.protocols import Jobs

app = typer.Typer(help="The workspace's jobs.", no_args_is_help=True, rich_markup_mode=None)

JobName = Annotated[str, typer.Argument(metavar="JOB", help="A name from `job list`.")]


@app.command("list")
def list_jobs(
    spec: SpecFile = DEFAULT_SPEC, workspace: WorkspaceName = None, as_json: AsJson = False
) -> None:
    """List the jobs, oldest first."""
    from retrainer.core.jobs import heartbeat

    place = open_near(spec, workspace).jobs
    jobs = place.list(timed=True)
    abandoned = {job.name for job in heartbeat.abandoned_jobs(place, jobs)}
    if as_json:
        print_json([job_record(job, abandoned=job.name in abandoned) for job in jobs])
    elif jobs:
        remarks = {job.name: _remark(job) for job in jobs} | dict.fromkeys(abandoned, "nobody waits for it")
        rows = [(j.name, j.status, local_time(j.created), _duration(j), remarks[j.name]) for j in jobs]
        print_table(("job", "status", "created", "ran for", ""), rows)
    else:
        say("There are no jobs yet.")


@app.command()
def logs(
    name: JobName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    spec: SpecFile = DEFAULT_SPEC,
    workspace: WorkspaceName = None,
    as_json: AsJson = False,
) -> None:
    """Print the log of a job, or of a trial (<sweep>_<number>)."""
    pages = _pages(open_near(spec, workspace).jobs, name, follow=follow)
    if as_json:
        # The first page before anything is printed, since an unknown name is an error.
        print(json.dumps({"name": name, "log": next(pages)}).removesuffix('"}'), end="")
        sys.stdout.writelines(json.dumps(text)[1:-1] for text in pages)
        print('"}')
        return
    for text in pages:
        print(clean(text) if sys.stdout.isatty() else text, end="", flush=True)


def _pages(jobs: "Jobs", name: str, *, follow: bool) -> Iterator[str]:
    from retrainer.core.jobs.polling import pages_of

    began, offset = time.monotonic(), 0
    while True:
        last = not follow or not _is_running(jobs, name)
        for text, end in pages_of(jobs, name, offset):
            offset = end
            yield text
        if last:
            return
        time.sleep(jobs.pause(time.monotonic() - began))


@app.command()
def cancel(
    name: JobName, spec: SpecFile = DEFAULT_SPEC, workspace: WorkspaceName = None, as_json: AsJson = False
) -> None:
    """Stop a job and every process that it started."""
    jobs = open_near(spec, workspace).jobs
    jobs.cancel(name)
    job = jobs.get(name)
    assert job is not None
    if as_json:
        print_json(job_record(job))
    else:
        say(
            f"Job {name} is cancelled."
            if job.status == "cancelled"
            else f"Job {name} had already {job.status}."
        )


def _is_running(jobs: "Jobs", name: str) -> bool:
    if job := jobs.get(name):
        return not job.finished
    sweep = jobs.get(name.rpartition("_")[0])
    return sweep is not None and any(
        t.name == name and t.status in ("queued", "running") for t in sweep.trials
    )


def job_record(job: "JobEntry", *, abandoned: bool = False) -> dict[str, Any]:
    fields = {"name", "step", "status", "pipeline", "created", "started", "ended", "run_id", "url"}
    # `reused` is about one run's use of a job. It is here so that a job has the same keys everywhere.
    extras = {"reused": False, "error": job.failure.message if job.failure else None, "abandoned": abandoned}
    return job.model_dump(mode="json", include=fields) | extras


def _duration(job: "JobEntry") -> str:
    end = job.ended if job.finished else datetime.now(UTC)
    return f"{(end - job.started).total_seconds():.0f} s" if job.started and end else ""


def _remark(job: "JobEntry") -> str:
    return job.failure.message if job.failure else f"{len(job.trials)} trials" if job.trials else ""
