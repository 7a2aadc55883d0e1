"""Makes a user's cancel reach the job. Prefect stops only the flow, and in the same way at a redeploy."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import LogCreate
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import PrefectException, TerminationSignal
from prefect.runtime import flow_run

from retrainer.core.jobs.heartbeat import cancel_jobs_of
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import connection_for
from retrainer.tasks.runtime.blocks import workspace_of
from retrainer.tasks.runtime.resume_flow_run import JOB_LABEL


def is_cancelled() -> bool:
    """Whether a user has cancelled the current flow run, or the run that it is a subflow of."""
    return _cancelled_run() is not None


def log_stopped_job(client: SyncPrefectClient, run: UUID, job: str) -> None:
    """Straight to the server, since a cancelled run's process may end before its log is sent."""
    text = f"The run was cancelled, and its job {job} has stopped."
    line = LogCreate(
        name="retrainer", level=logging.INFO, message=text, timestamp=datetime.now(UTC), flow_run_id=run
    )
    with suppress(httpx.HTTPError):
        client.create_logs([line])


@contextmanager
def cancel_jobs_on_cancel(spec: Spec) -> Iterator[None]:
    """Cancels the run's jobs if a user cancels the run inside the block. A redeploy leaves them running."""

    def cancel(awaited: str | None) -> None:
        jobs = workspace_of(connection_for(spec)).jobs
        for name in cancel_jobs_of(jobs, spec.name, str(flow_run.id), awaited, datetime.now(UTC)):
            with get_client(sync_client=True) as client:
                log_stopped_job(client, UUID(str(flow_run.id)), name)

    with on_cancel(cancel):
        yield


@contextmanager
def cancel_batch_job_on_cancel(spec: Spec) -> Iterator[None]:
    """The same for the job of a batch endpoint."""

    def cancel(awaited: str | None) -> None:
        if awaited:
            workspace_of(connection_for(spec)).batch.cancel(awaited)

    with on_cancel(cancel):
        yield


@contextmanager
def on_cancel(cancel: Callable[[str | None], None]) -> Iterator[None]:
    """At a user's cancel, calls `cancel` with the name of the job that the run last waited for."""
    try:
        yield
    except TerminationSignal:
        if run := _cancelled_run():
            cancel(str(run.labels.get(JOB_LABEL) or "") or None)
        raise


def _cancelled_run() -> FlowRun | None:
    """The current flow run, read afresh. Only a user's cancel passes through Cancelling."""
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        ids = dict.fromkeys(filter(None, [flow_run.id, flow_run.root_flow_run_id]))
        runs = [client.read_flow_run(each) for each in ids]
        return runs[0] if any(run.state and run.state.is_cancelling() for run in runs) else None
    return None
