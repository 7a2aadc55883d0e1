"""Of the scheduled runs that were missed, only the last is carried out."""

from datetime import UTC, datetime, timedelta
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Cancelled

from retrainer.tasks.runtime.data_arrival import SCHEDULED_TAG


def skipped_state() -> State[Any]:
    return Cancelled(name="Skipped", message="It was missed, and a later scheduled run takes its place.")


def is_superseded(client: SyncPrefectClient, run: FlowRun) -> bool:
    """A run that has begun before is not, since it may have a job to attach to."""
    begun_before = run.run_count > (1 if run.state and run.state.is_running() else 0)
    if SCHEDULED_TAG not in run.tags or begun_before:
        return False
    # Not now: a schedule that is faster than a process starts would have every run skip itself.
    claims = [state.timestamp for state in client.read_flow_run_states(run.id) if state.is_pending()]
    before = max(claims) if claims and run.run_count else datetime.now(UTC)
    after = run.expected_start_time and run.expected_start_time + timedelta(milliseconds=1)
    later = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [run.deployment_id]},
            "tags": {"all_": [SCHEDULED_TAG]},
            "state": {
                "type": {"any_": ["SCHEDULED", "PENDING", "RUNNING", "COMPLETED", "FAILED", "CRASHED"]}
            },
            "expected_start_time": {"after_": after, "before_": before},
        }
    )
    return bool(client.read_flow_runs(flow_run_filter=later, limit=1))
