"""Tells a run which files had settled when its watcher asked for it."""

from contextlib import suppress
from pathlib import Path

from prefect.client.schemas.objects import FlowRun

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.data.pinned_files import SettledFiles, wait_until_settled
from retrainer.core.records import Record
from retrainer.core.report.writing import latest_result
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import home_beside, service_folder

# Prefect puts this on the runs that a schedule makes.
SCHEDULED_TAG = "auto-scheduled"
NEW_DATA_TAG = "new-data"


class _Arrival(Record):
    key: str
    cut: SettledFiles


def record_arrival(spec: Spec, key: str, cut: SettledFiles) -> None:
    """In a file, since the list may be long. A spec has one such run at a time, known by its key."""
    write_atomically(_file(spec), _Arrival(key=key, cut=cut).model_dump_json())


def settled_files_for(run: FlowRun, spec: Spec) -> SettledFiles | None:
    """A person's run takes the data as it is."""
    settings = spec.triggers.new_data
    if not (settings and isinstance(spec.data.path, Path) and {NEW_DATA_TAG, SCHEDULED_TAG} & set(run.tags)):
        return None
    known, latest = None, latest_result(home_beside(spec.file), spec.name)
    # A run that has ended since may have trained on more.
    if not (latest and run.created and latest.ended > run.created):
        with suppress(OSError, ValueError):
            arrival = _Arrival.model_validate_json(_file(spec).read_bytes())
            known = arrival.cut if arrival.key == run.idempotency_key else None
    return wait_until_settled(spec, settings, known)


def _file(spec: Spec) -> Path:
    return service_folder(home_beside(spec.file)) / f"{spec.name}.arrival.json"
