"""What monitoring keeps in the workspace's store: the prediction log, and what has been found in it."""

import re
import time

from retrainer.core.base.damage import reading
from retrainer.core.records import MonitorResult, VersionedRecord
from retrainer.core.spec import Spec
from retrainer.core.workspace.store import Files, Key, Store

_WITHOUT_FINDINGS = (
    "Restore it. Deleting it loses the periods that have left the log, and sends alarms again."
)


class _Findings(VersionedRecord):
    result: MonitorResult


def prediction_log_of(name: str) -> Key:
    return Key("monitor", name, "predictions")


def version_in(file: str) -> int | None:
    """A log file's path below its place starts with its model's version, as a deployment's name does."""
    found = re.search(r"^v([0-9]+)-", file)
    return int(found[1]) if found and file.endswith((".csv.gz", ".jsonl")) else None


def current_log(store: Store, spec: Spec) -> dict[str, Files]:
    """Deletes the files that are older than `monitor.retain`, and lists the rest.

    They are under `files`, and under `collected` for a platform's collector. An empty place is left out.
    """
    assert spec.monitor is not None
    places, oldest, log = (
        {"files": prediction_log_of(spec.name)},
        time.time() - spec.monitor.retain_seconds,
        {},
    )
    if spec.deploy.online:
        places["collected"] = Key("collected", spec.deploy.name_of("online", spec.name))
    for place, folder in places.items():
        kept = {}
        for name, stamp in store.list(folder).items():
            # Another deployment of the same endpoint may collect data of its own.
            if stamp.written < oldest and (version_in(name) or place == "files"):
                store.delete(folder / name)
            elif version_in(name):
                kept[name] = stamp.version
        if kept:
            log[place] = Files(store.asset(folder, "folder"), kept)
    return log


def latest_findings(store: Store, name: str) -> MonitorResult | None:
    if (stored := store.get(Key("monitor", name, "findings.json"))) is None:
        return None
    with reading(f"The file monitor/findings.json of {name}", _WITHOUT_FINDINGS) as file:
        return _Findings.parse(stored, file).result


def save_findings(store: Store, name: str, result: MonitorResult) -> None:
    store.put(Key("monitor", name, "findings.json"), _Findings(result=result).model_dump_json().encode())
