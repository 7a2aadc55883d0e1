"""Prefect records task runs in the background, and a temporary server that stops first loses them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.runtime import deployment, flow_run
from prefect.settings import get_current_settings

from retrainer.tasks.runtime.step import step_seconds

WAIT_SECONDS = 15


@contextmanager
def flush_task_runs() -> Iterator[None]:
    """On leaving, waits until the server has the last state of every step that ran inside."""
    try:
        yield
    finally:
        # A server that cannot say must not change the run's outcome.
        with suppress(httpx.HTTPError):
            if _may_lose_them():
                _wait_for(len(step_seconds()))


def _may_lose_them() -> bool:
    """A temporary server has no UI, and a deployment's process may be ended as soon as its run is."""
    settings = get_current_settings()
    return bool(not settings.api.url or not settings.server.ui.enabled or deployment.id)


def _wait_for(expected: int) -> None:
    this_flow = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
    deadline = time.monotonic() + WAIT_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            runs = client.read_task_runs(flow_run_filter=this_flow)
            if sum(1 for run in runs if run.state and run.state.is_final()) >= expected:
                return
            time.sleep(0.1)
