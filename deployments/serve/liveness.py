"""Tells a run that is dead from one that some other process is carrying out."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from prefect.client.schemas.objects import FlowRun

from retrainer.deployments.registration import HEARTBEAT_SECONDS
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import ServedSpec

DEAD_SECONDS = 4 * HEARTBEAT_SECONDS
# A worker may have a machine to start and an image to pull.
PENDING_SECONDS = 1800


@dataclass
class _Pulse:
    """By this process's clock, since another machine's may differ."""

    state: UUID
    beats: object
    since: float
    asked: float


class Liveness:
    def __init__(self, served: ServedSpec, runner: Runner | None) -> None:
        self._served, self._runner = served, runner
        self._pulses: dict[UUID, _Pulse] = {}

    def keep_only(self, runs: Iterable[FlowRun]) -> None:
        self._pulses = {run.id: self._pulses[run.id] for run in runs if run.id in self._pulses}

    def why_dead(self, run: FlowRun) -> str | None:
        """For a run that is under way, and not in this service's hands now."""
        assert run.state is not None
        if self._runner and self._runner.has_claimed(run):
            return "The service that was running it ended without warning."
        now, pulse = time.monotonic(), self._pulses.get(run.id)
        if pulse is None or pulse.state != run.state.id or now - pulse.asked >= HEARTBEAT_SECONDS / 2:
            beats = self._served.runs.events("prefect.flow-run.heartbeat", f"prefect.flow-run.{run.id}")
            since = pulse.since if pulse and (pulse.state, pulse.beats) == (run.state.id, beats) else now
            pulse = self._pulses[run.id] = _Pulse(run.state.id, beats, since, now)
        limit = PENDING_SECONDS if run.state.is_pending() and not self._runner else DEAD_SECONDS
        return f"It has given no sign of life for {limit} s." if pulse.asked - pulse.since > limit else None
