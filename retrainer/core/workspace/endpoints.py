"""What a workspace's endpoints must do. The rollout is written once, above this.

Each method may be called again after a crash at any point, and returns only when its change is in force.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from retrainer.core.records import Compute, Endpoint, ModelVersion
from retrainer.core.spec import Spec

# Azure's own default of 5 s is too short for a large request.
REQUEST_TIMEOUT_MS = 60_000


def version_in(deployment: str) -> int | None:
    """The model's version, for a deployment that `rollout.deployment_name` has named."""
    ours = re.fullmatch(r"v([0-9]+)-[0-9a-f]{8}", deployment)
    return int(ours[1]) if ours else None


class Endpoints(Protocol):
    def get(self, name: str) -> Endpoint | None:
        """Changes nothing."""

    def made_by(self, owner: str) -> list[str]:
        """The names of those that are up, and that this spec made."""

    def ensure(self, spec: Spec, name: str) -> Endpoint:
        """Creates it if it is missing, and waits until none of its deployments is changing."""

    def settings(self, spec: Spec) -> object:
        """What of the spec shapes a deployment, as JSON. A change in this needs a new one."""

    def add(self, spec: Spec, name: str, deployment: str, model: ModelVersion) -> None:
        """With no traffic. Raises if it does not become ready, and may leave it behind."""

    def route(self, name: str, traffic: Mapping[str, int]) -> None:
        """The percentages add up to 100, or there are none."""

    def remove(self, name: str, deployment: str) -> None:
        """One that has no traffic. Harmless if it is gone."""

    def delete(self, name: str) -> None:
        """With its deployments. Harmless if it is gone."""


@dataclass(frozen=True)
class EndpointQuota:
    """What an online endpoint takes from the quota.

    Attributes:
        cores: What one deployment holds. A rollout holds two.
        problem: Why a deployment or a rollout may not start. Empty if both fit.
        remedy: What to do about that.
        never_fits: Not even one deployment could start, whatever else is stopped.
    """

    cores: int
    problem: str = ""
    remedy: str = ""
    never_fits: bool = False


class OnlineEndpoints(Endpoints, Protocol):
    def ask(self, name: str, deployment: str, body: Mapping[str, Any]) -> Any:
        """One deployment's answer to a request, whatever its traffic."""

    def log(self, name: str, deployment: str) -> str:
        """Its last lines."""

    def key(self, name: str) -> str | None:
        """None where clients log in with tokens."""

    def machine(self, spec: Spec) -> Compute | None:
        """What each instance runs on, where that is paid for by the hour."""
        return None

    def quota(self, spec: Spec) -> EndpointQuota | None:
        """None where there is no quota, or it cannot be read."""
        return None


@dataclass(frozen=True)
class BatchRequest:
    """Rows to score, and the deployment that is to score them."""

    spec: Spec
    deployment: str
    model: ModelVersion
    # A Path is on this machine, and text is in Azure.
    data: Path | str
    into: Path
    force: bool
    # Is told of a job that outlives this process.
    starting: Callable[[str], None]


class BatchEndpoints(Endpoints, Protocol):
    def score(self, batch: BatchRequest) -> None:
        """Writes `programs.scoring.predictions`' table."""

    def cancel(self, job: str) -> None:
        """Harmless on one that has ended or was never started. Scoring in the flow's process needs none."""
        return
