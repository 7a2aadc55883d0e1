"""Every run that has ended on this machine, as its folder among the reports has it."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.records import VersionedRecord
from retrainer.core.records.results import RunResult
from retrainer.core.report.links import reports_folder
from retrainer.core.workspace.state_folder import MARKER_FILE

RESULT_FILE, _FAILURE_FILE = "result.json", "failure.json"
WITHOUT_THE_RUN = "Its run is left out of the history. Restore the file, or delete it."


class FailedRun(VersionedRecord):
    """A run that reached no verdict, and so has no report. `stopped` is by a check of its new rows."""

    outcome: Literal["failed", "stopped"]
    reason: str
    ended: datetime


def new_run_folder(home: Path, name: str, now: datetime) -> Path:
    return reports_folder(home, name) / f"{now:%Y%m%dT%H%M%S.%fZ}-{uuid.uuid4().hex[:6]}"


def record_failure(home: Path, name: str, reason: str, *, stopped: bool) -> None:
    """Only in a state folder that exists, and only if the disk has room."""
    failure = FailedRun(outcome="stopped" if stopped else "failed", reason=reason, ended=datetime.now(UTC))
    with suppress(OSError):
        if (home / MARKER_FILE).exists():
            (folder := new_run_folder(home, name, failure.ended)).mkdir(parents=True)
            write_atomically(folder / _FAILURE_FILE, failure.model_dump_json())


def runs_of(home: Path, name: str) -> list[RunResult | FailedRun]:
    """Oldest first. One that cannot be read is left out."""
    found: list[RunResult | FailedRun] = []
    for file in sorted(reports_folder(home, name).glob("*/*.json")):
        with passing_over(file, WITHOUT_THE_RUN):
            parse = FailedRun.parse if file.name == _FAILURE_FILE else RunResult.model_validate_json
            found.append(parse(file.read_bytes()))
    return found
