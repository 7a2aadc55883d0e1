"""Every run that has ended on this machine, as its folder among the reports has it."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Literal

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.records import VersionedRecord
from retrainer.core.records.results import RunResult
from retrainer.core.report.links import reports_folder
from retrainer.core.spec.loading import load_name
from retrainer.core.spec.schema import NAME_PATTERN
from retrainer.core.workspace.state_folder import MARKER_FILE, home_beside

RESULT_FILE, _FAILURE_FILE = "result.json", "failure.json"
_MOST_LATEST = 50
WITHOUT_THE_RUN = "Its run is left out of the history. Restore the file, or delete it."


class FailedRun(VersionedRecord):
    """A run that reached no verdict.

    Attributes:
        outcome: `stopped` is by a check of its new rows.
        reason: Why.
        ended: When.
        flow_run: Its page in Prefect.
        job: The check job whose rows a person can accept.
        report: For a run that was stopped, its report.
    """

    outcome: Literal["failed", "stopped", "cancelled"]
    reason: str
    ended: datetime
    flow_run: str = ""
    job: str = ""
    report: Path | None = None


def new_run_folder(home: Path, name: str, now: datetime) -> Path:
    return reports_folder(home, name) / f"{now:%Y%m%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:6]}"


def record_failure(
    home: Path, name: str, failure: FailedRun, write_report: Callable[[Path], None] | None = None
) -> FailedRun:
    """Only in a state folder that exists, and only if the disk has room. A cancel is recorded once."""
    with suppress(OSError, RetrainerError):
        latest = (
            islice(_newest_first(home, name), 5)
            if failure.outcome == "cancelled" and failure.flow_run
            else ()
        )
        if (home / MARKER_FILE).exists() and not any(each.flow_run == failure.flow_run for each in latest):
            (folder := new_run_folder(home, name, failure.ended)).mkdir(parents=True)
            write_atomically(folder / _FAILURE_FILE, failure.model_dump_json())
            if write_report:
                write_report(report := folder / "report.html")
                failure = failure.model_copy(update={"report": report})
                write_atomically(folder / _FAILURE_FILE, failure.model_dump_json())
    return failure


def record_refusal(file: Path, name: str | None, cause: str, flow_run: str = "") -> None:
    """For a run that could not begin, as with a broken spec."""
    if name and NAME_PATTERN.fullmatch(name):
        failure = FailedRun(outcome="failed", reason=cause, ended=datetime.now(UTC), flow_run=flow_run)
        record_failure(home_beside(file), name, failure)


@contextmanager
def recording_refusal(file: Path, has_overrides: bool) -> Iterator[None]:
    """A slip in the overrides that a person has just typed says nothing of the model."""
    try:
        yield
    except UsageError as error:
        if not has_overrides:
            record_refusal(file, load_name(file), error.cause)
        raise


def runs_of(home: Path, name: str) -> list[RunResult | FailedRun]:
    """Oldest first. One that cannot be read is left out."""
    return list(_newest_first(home, name))[::-1]


def latest_runs(home: Path, name: str) -> list[RunResult | FailedRun]:
    """Newest first, back to one that completed with news."""
    found = []
    for run in islice(_newest_first(home, name), _MOST_LATEST):
        found.append(run)
        if isinstance(run, RunResult) and run.outcome != "unchanged":
            break
    return found


def _newest_first(home: Path, name: str) -> Iterator[RunResult | FailedRun]:
    for folder in sorted(reports_folder(home, name).glob("[0-9]*/"), reverse=True):
        for file in folder.glob("*.json"):
            run: RunResult | FailedRun | None = None
            with passing_over(file, WITHOUT_THE_RUN):
                parse = FailedRun.parse if file.name == _FAILURE_FILE else RunResult.model_validate_json
                run = parse(file.read_bytes())
            yield from filter(None, [run])
