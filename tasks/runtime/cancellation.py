"""Makes a user's cancel reach the job. Prefect stops only the flow, and in the same way at a redeploy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import httpx
from prefect import get_client
from prefect.exceptions import PrefectException, TerminationSignal
from prefect.runtime import flow_run

from retrainer.core.events import Event, JobStarted, listening
from retrainer.core.jobs.heartbeat import cancel_jobs_of
from retrainer.core.spec import Spec
from retrainer.core.system.state_dir import connection_for
from retrainer.tasks.blocks import workspace_of


def is_cancelled() -> bool:
    """Only a user's cancel passes through Cancelling."""
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run.id).state
        return state is not None and state.is_cancelling()
    return False


@contextmanager
def at_cancel(stop: Callable[[], None]) -> Iterator[None]:
    try:
        yield
    except TerminationSignal:
        if is_cancelled():
            stop()
        raise


@contextmanager
def stopping_jobs_at_cancel(spec: Spec) -> Iterator[None]:
    awaited: str | None = None

    def note(event: Event) -> None:
        nonlocal awaited
        if isinstance(event, JobStarted):
            awaited = event.job.name

    def stop() -> None:
        jobs = workspace_of(connection_for(spec)).jobs
        cancel_jobs_of(jobs, spec.name, str(flow_run.id), awaited, datetime.now(UTC))

    with at_cancel(stop), listening(note):
        yield
