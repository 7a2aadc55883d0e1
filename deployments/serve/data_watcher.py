"""Starts a run when new data has settled. Events and queue messages only make it look sooner."""

import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

from prefect.events import emit_event

from retrainer.core.base.hashing import digest
from retrainer.core.data.pinned_files import Debouncer, SettledFiles
from retrainer.core.data.sql.snapshot import EVERY_CELL, query_listing
from retrainer.core.records.formatting import counted
from retrainer.core.report.notifications import DATA_EVENT, resource_of
from retrainer.core.spec.sections.triggers import NewData
from retrainer.core.workspace.listing import Listing
from retrainer.deployments.serve.flow_runs import UNDER_WAY
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.tasks.runtime.blocks import read_secret
from retrainer.tasks.runtime.data_arrival import NEW_DATA_TAG, record_arrival

# An event can come before the write that it announces, so looking goes on for this long after one.
ALERT_SECONDS = 60
# The pause after a look is at least this many times as long as the look, which may be a heavy query.
_REST = 10


class Watcher:
    def __init__(self, served: ServedSpec) -> None:
        self._served = served
        self._watched: object = None
        self._settling = Debouncer(0, 0)
        self._events: set[UUID] | None = None
        self._woken = threading.Event()
        self._looked = self._alert_until = -math.inf
        self._rest = 0.0

    def wake(self) -> None:
        self._woken.set()

    def listen(self) -> None:
        """Events sent while no service ran need no reading, since a watcher starts with a look."""
        if self._served.spec.triggers.new_data:
            events = self._served.runs.events(DATA_EVENT, resource_of(self._served.name))
            if events - (self._events or set()):
                self.wake()
            self._events = events

    def watch(self) -> None:
        served, now = self._served, time.monotonic()
        spec, settings = served.spec, served.spec.triggers.new_data
        if settings is None:
            return
        if (
            watched := (settings, spec.data.path, spec.data.sql, spec.split.path, served.deployment.id)
        ) != self._watched:
            self._watched, self._settling = watched, Debouncer(settings.settle_seconds, settings.longest_wait)
            self.wake()
        if self._woken.is_set():
            self._woken.clear()
            self._looked, self._alert_until = -math.inf, now + max(ALERT_SECONDS, settings.settle_seconds)
        if now - self._looked < max(self._pause(settings, now), self._rest):
            return
        self._looked = now
        try:
            listing = (
                query_listing(spec, read_secret)
                if spec.data.sql
                else served.workspace.resources.listing(spec)
            )
        except Exception:
            # With polling off, nothing else would make up for this look.
            self._alert_until = now + ALERT_SECONDS
            raise
        finally:
            self._rest = _REST * (time.monotonic() - now) if spec.data.sql else 0
        files = self._settling.see(listing, now)
        if files and self._may_start():
            self._start(files, now)
            self._settling.take(files, now)

    def _pause(self, settings: NewData, now: float) -> float:
        usual = settings.poll_seconds or math.inf
        alert = self._settling.pending or now < self._alert_until
        return min(usual, settings.settle_seconds / 4, ALERT_SECONDS / 4) if alert else usual

    def _may_start(self) -> bool:
        """What arrives during a run stays pending, and becomes one run afterwards."""
        runs = self._served.runs
        return not (
            self._served.deployment.paused
            or runs.in_state(*UNDER_WAY, "CRASHED", limit=1)
            or runs.in_state("SCHEDULED", limit=1, tags={"all_": [NEW_DATA_TAG]})
        )

    def _start(self, files: Listing, now: float) -> None:
        """Prefect takes each key once, so it is the record of what has been seen, across restarts too."""
        served, cut = self._served, SettledFiles.of(files, self._settling.unsettled(now))
        # Cells that never settle, as those of now(), would pay for a run at every longest wait.
        restless = self._settling.unsettled(now) & {EVERY_CELL}
        versions = {name: stamp.version for name, stamp in files.items() if name not in restless}
        key = f"new-data {digest([str(served.deployment.id), versions])}"
        if isinstance(served.spec.data.path, Path):
            record_arrival(served.spec, key, cut)
        run = served.runs.client.create_flow_run_from_deployment(
            served.deployment.id, tags=[NEW_DATA_TAG], idempotency_key=key
        )
        if run.state and not run.state.is_final():
            how = "keeps changing" if self._settling.unsettled(now) else "has settled"
            where = "in the database" if served.spec.data.sql else counted(len(cut.files), "file")
            served.say(f"new data {how} ({where}).")


def relay_queue_messages(reader: ServedSpec, watchers: Sequence[tuple[ServedSpec, Watcher]]) -> None:
    """Turns the messages that Event Grid puts in a storage queue into wake-ups.

    A message can be taken only once, so it wakes every spec that names the same queue.
    """
    queue = _queue_of(reader)
    if not (queue and (count := reader.workspace.drain_queue(queue))):
        return
    for served, watcher in watchers:
        if _queue_of(served) == queue:
            watcher.wake()
            emit_event(
                DATA_EVENT, {"prefect.resource.id": resource_of(served.name)}, payload={"messages": count}
            )


def _queue_of(served: ServedSpec) -> str | None:
    settings = served.spec.triggers.new_data
    return settings.queue if settings else None
