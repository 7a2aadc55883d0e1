"""What a workspace must keep for monitoring: the prediction log, and what has been found in it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.records import Asset, Environment, MonitorResult
from retrainer.core.spec import Spec
from retrainer.training.reader.parts import is_single, parts_present

FORMAT = 1


@dataclass(frozen=True)
class Files:
    """A job's input. `stamps` has each file's name below it, oldest first, and text that changes with it."""

    asset: Asset
    stamps: Mapping[str, str]


class MonitorStore(Protocol):
    def add(self, spec: Spec, file: Path) -> None:
        """Copies a finished file into the log."""

    def remove_expired(self, spec: Spec) -> None:
        """Deletes the log's files that are older than `monitor.retain`."""

    def log(self, spec: Spec) -> dict[str, Files]:
        """Under `files`, and under `collected` for a platform's collector. An empty place is left out."""

    def labels(self, spec: Spec, path: Path | str) -> Files | None:
        """Where a job can read them. None while there are none."""

    def environment(self, spec: Spec) -> Environment:
        """Ours, since the spec's environment need not hold what reading a table takes."""

    def read_findings(self, name: str) -> bytes | None: ...

    def write_findings(self, name: str, text: str) -> None: ...


def version_in(file: str) -> int | None:
    """A log file's path below its place starts with its model's version, as a deployment's name does."""
    found = re.search(r"^v([0-9]+)-", file)
    return int(found[1]) if found and file.endswith((".csv.gz", ".jsonl")) else None


def label_files(path: Path) -> dict[str, Path]:
    """On this machine, oldest first. A single file has the empty name."""
    parts = sorted(parts_present(path).items(), key=lambda part: part[1].stat().st_mtime_ns)
    return {"" if is_single(path) else name: file for name, file in parts}


def latest_findings(store: MonitorStore, name: str) -> MonitorResult | None:
    if (stored := store.read_findings(name)) is None:
        return None
    try:
        document = json.loads(stored)
        if (found := document["format"]) > FORMAT:
            cause = f"The findings of monitoring have format {found}, and this release reads up to {FORMAT}."
            raise UsageError(cause, "Upgrade retrainer.")
        return MonitorResult.model_validate(document["result"])
    except (ValueError, KeyError, TypeError):
        raise RetrainerError(
            f"The file monitor/findings.json of {name} is damaged.",
            "Restore it. Deleting it loses the periods that have left the log, and sends alarms again.",
        ) from None


def save_findings(store: MonitorStore, name: str, result: MonitorResult) -> None:
    store.write_findings(name, json.dumps({"format": FORMAT, "result": result.model_dump(mode="json")}))
