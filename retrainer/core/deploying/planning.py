"""What deploying would do, and what an endpoint costs while it stands."""

from collections.abc import Iterator
from typing import Literal

from retrainer.core.deploying.rollout import deployment_name, endpoints_of
from retrainer.core.records import ModelVersion, Record
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace

HOURS_IN_A_MONTH = 730


class StandingCost(Record):
    instances: int
    instance_type: str | None
    # None where the workspace gives no price.
    per_hour: float | None
    per_month: float | None
    currency: str | None
    # What one deployment, and a rollout's two, hold of the quota. None where that cannot be read.
    quota_cores: int | None = None
    rollout_quota_cores: int | None = None


def standing_cost(workspace: Workspace, spec: Spec) -> StandingCost | None:
    """A batch endpoint and a local one have none."""
    if spec.deploy.online is None or (machine := workspace.online.machine(spec)) is None:
        return None
    count = spec.deploy.online.instance_count
    hourly, quota = machine.price and machine.price * count, workspace.online.quota(spec)
    return StandingCost(
        instances=count,
        instance_type=machine.size,
        per_hour=hourly,
        per_month=hourly and hourly * HOURS_IN_A_MONTH,
        currency=machine.currency,
        quota_cores=quota.cores if quota else None,
        rollout_quota_cores=2 * quota.cores if quota else None,
    )


def quota_notes(workspace: Workspace, spec: Spec) -> list[str]:
    quota = workspace.online.quota(spec) if spec.deploy.online else None
    return [f"{quota.problem} {quota.remedy}"] if quota and quota.problem else []


def endpoint_steps(
    workspace: Workspace, spec: Spec, champion: ModelVersion | None
) -> Iterator[tuple[str, Literal["create", "attach", "reuse", "refuse"], str, str]]:
    """Each step's title, action, name and reason."""
    for kind in spec.deploy.kinds:
        endpoints, name = endpoints_of(workspace, kind), spec.deploy.name_of(kind, spec.name)
        title, found = f"{kind} endpoint", endpoints.get(name)
        ours = found and champion and found.deployment(deployment_name(endpoints, spec, champion))
        quota = workspace.online.quota(spec) if kind == "online" and not ours else None
        if quota and quota.never_fits:
            yield title, "refuse", name, "the quota is too small for a deployment"
        elif found is None:
            yield title, "create", name, "it does not exist"
        elif found.owner not in ("", spec.name):
            yield title, "refuse", name, f"it serves {found.owner}"
        elif not ours or ours.state == "failed":
            yield title, "create", name, "it does not serve the champion with these settings"
        elif ours.traffic < 100:
            yield title, "attach", name, f"the rollout of version {ours.version} is at {ours.traffic}%"
        else:
            yield title, "reuse", name, f"it serves version {ours.version}, until another is promoted"
