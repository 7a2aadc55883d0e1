"""Looks at the runs of all deployments at once, and lets as many start as the machine has room for."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal
from uuid import UUID

import psutil
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort

from retrainer.backends.local.compute import this_machine
from retrainer.core.spec.backends import BACKENDS
from retrainer.core.spec.sections.compute import ComputeSection
from retrainer.deployments.flow_kinds import DECIDING
from retrainer.deployments.serve.flow_runs import UNDER_WAY, FlowRuns
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import ServedSpec

Lane = Literal["local", "remote", "decisions"]

# What a flow takes with its job on this machine, and what it takes while it waits for a job elsewhere.
_WITH_A_JOB, _WAITING = 1 << 30, 400 << 20
# The most that Prefect gives in one answer.
_PAGE = 200


def lane_sizes() -> dict[Lane, int]:
    """Each kind of flow may use half of the memory. A person's decision has room of its own."""
    memory = _memory() // 2
    local = this_machine(ComputeSection()).max_jobs
    if "RETRAINER_MAX_JOBS" not in os.environ:
        local = min(local, memory // _WITH_A_JOB)
    return {"local": max(1, local), "remote": max(1, memory // _WAITING), "decisions": 2}


def _memory() -> int:
    """A container's limit, if that is less than the machine has."""
    total = int(psutil.virtual_memory().total)
    try:
        with open("/sys/fs/cgroup/memory.max") as limit:
            return min(total, int(limit.read()))
    except (OSError, ValueError):
        return total


@dataclass(frozen=True)
class Tended:
    """A deployment, whose own thread tends its runs when it is woken. A work pool's has no runner."""

    served: ServedSpec
    runner: Runner | None
    wake: threading.Event = field(default_factory=threading.Event)

    @property
    def lane(self) -> Lane:
        if self.served.flow_kind is DECIDING:
            return "decisions"
        return "local" if BACKENDS[self.served.spec.workspace].embedded else "remote"


class Dispatcher:
    def __init__(self, tended: Sequence[Tended], sizes: dict[Lane, int]) -> None:
        self._tended, self._sizes = tended, sizes
        self._cancelled: set[UUID | None] = set()
        self._missed: Counter[UUID | None] = Counter()

    def look(self) -> None:
        """Wakes the deployments that have something to tend, and admits the runs whose turn it is."""
        by_id = {each.served.deployment.id: each for each in self._tended}
        runs, now = FlowRuns(self._tended[0].served.runs.client, *by_id), datetime.now(UTC)
        due = self._due(runs, now)
        cancelled = runs.in_state("CANCELLED", limit=20)
        stirring = {run.deployment_id for run in cancelled if run.state_id not in self._cancelled}
        self._cancelled = {run.state_id for run in cancelled}
        stirring |= {run.deployment_id for run in runs.in_state(*UNDER_WAY, "CRASHED", limit=_PAGE)}
        # While it waits its turn, a later run may take the place of one that was missed.
        missed = Counter(run.deployment_id for run in due)
        stirring |= {each for each, count in missed.items() if count > max(1, self._missed[each])}
        self._missed = missed
        self._admit([(run, by_id[run.deployment_id]) for run in due if run.deployment_id])
        for key, each in by_id.items():
            if key in stirring or (each.runner and each.runner.has_a_turn):
                each.wake.set()

    def show_as_ready(self) -> None:
        """Prefect calls a deployment ready for a minute after its runs were asked for."""
        ids = [each.served.deployment.id for each in self._tended if each.runner]
        if ids:
            self._tended[0].served.runs.client.get_scheduled_flow_runs_for_deployments(
                ids, datetime.now(UTC), 1
            )

    def _due(self, runs: FlowRuns, now: datetime) -> list[FlowRun]:
        found: list[FlowRun] = []
        while True:
            page = runs.in_state(
                "SCHEDULED",
                limit=_PAGE,
                offset=len(found),
                sort=FlowRunSort.NEXT_SCHEDULED_START_TIME_ASC,
                next_scheduled_start_time={"before_": now},
            )
            found += page
            if len(page) < _PAGE:
                return found

    def _admit(self, due: Sequence[tuple[FlowRun, Tended]]) -> None:
        taken = Counter(each.lane for each in self._tended if each.runner and each.runner.has_a_turn)
        # A run that has begun before may have a job that is being paid for.
        for _, each in sorted(due, key=lambda pair: not pair[0].run_count):
            if each.runner and not each.runner.has_a_turn and taken[each.lane] < self._sizes[each.lane]:
                each.runner.admit()
                taken[each.lane] += each.runner.has_a_turn
