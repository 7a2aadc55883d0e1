"""Turns the messages that Event Grid puts in a storage queue into wake-ups."""

from collections.abc import Sequence

from prefect.events import emit_event

from retrainer.core.report.notifications import DATA_EVENT, resource_of
from retrainer.deployments.serve.data_watcher import Watcher
from retrainer.deployments.serve.served_spec import ServedSpec


def relay_queue_messages(reader: ServedSpec, watchers: Sequence[tuple[ServedSpec, Watcher]]) -> None:
    """A message can be taken only once, so it wakes every spec that names the same queue."""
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
