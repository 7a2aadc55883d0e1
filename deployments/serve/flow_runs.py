"""The runs of a deployment, or of several, as the Prefect server has them."""

from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import SetStateStatus
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.filters import EventFilter

UNDER_WAY = ("PENDING", "RUNNING", "CANCELLING")


class FlowRuns:
    def __init__(self, client: SyncPrefectClient, deployment: UUID, *others: UUID) -> None:
        self.client, self.deployment, self._all = client, deployment, [deployment, *others]

    def in_state(
        self,
        *types: str,
        limit: int = 100,
        offset: int = 0,
        sort: FlowRunSort = FlowRunSort.END_TIME_DESC,
        **more: Any,
    ) -> list[FlowRun]:
        """`more` holds other fields of Prefect's filter."""
        wanted = {"deployment_id": {"any_": self._all}, "state": {"type": {"any_": types}}, **more}
        return self.client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(wanted), sort=sort, limit=limit, offset=offset
        )

    def due(self) -> list[FlowRun]:
        """Earliest first."""
        return self.in_state(
            "SCHEDULED",
            sort=FlowRunSort.NEXT_SCHEDULED_START_TIME_ASC,
            next_scheduled_start_time={"before_": datetime.now(UTC)},
        )

    def began_after(self, moment: datetime, *, but: FlowRun) -> bool:
        kinds, later = ("COMPLETED", "FAILED", "CRASHED", "SCHEDULED"), {"after_": moment, "is_null_": False}
        return bool(self.in_state(*kinds, limit=1, start_time=later, id={"not_any_": [but.id]}))

    def is_as_read(self, run: FlowRun) -> bool:
        return self.client.read_flow_run(run.id).state_id == run.state_id

    def move(self, run: FlowRun, state: State[Any], *, force: bool = False) -> bool:
        """False if Prefect's rules refuse, as they do when somebody else has moved the run first."""
        return self.client.set_flow_run_state(run.id, state, force).status == SetStateStatus.ACCEPT

    def history(self, run: FlowRun) -> list[State[Any]]:
        return sorted(self.client.read_flow_run_states(run.id), key=lambda state: state.timestamp)

    def close_tasks(self, run: FlowRun, state: State[Any]) -> None:
        """A flow that was killed leaves its task Running."""
        left = {"flow_run_id": {"any_": [run.id]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        for task in self.client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(left)):
            self.client.set_task_run_state(task.id, state.fresh_copy(), force=True)

    def events(self, name: str, resource: str) -> set[UUID]:
        """The latest of them. The window is wide, since an event's time is by its sender's clock."""
        now = datetime.now(UTC)
        wanted = {
            "occurred": {"since": now - timedelta(days=1), "until": now + timedelta(days=1)},
            "event": {"name": [name]},
            "resource": {"id": [resource]},
            "order": "DESC",
        }
        return {each.id for each in self.client.read_events(EventFilter.model_validate(wanted), 20).events}
