"""Deploys a spec to a Prefect work pool, whose workers then carry out its runs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound

from retrainer.core.errors import UsageError
from retrainer.core.spec import Spec, load_spec
from retrainer.core.spec.backends import BACKENDS
from retrainer.core.workspace.state_folder import home_beside
from retrainer.deployments.flow_kinds import RETRAINING, FlowKind
from retrainer.deployments.registration import flow_kinds_of, flow_variables, register


def deploy_to_pool(
    spec: str | Path,
    pool: str,
    *,
    workspace: str | None = None,
    job_variables: Mapping[str, Any] | None = None,
) -> UUID:
    """Deploy a spec to a Prefect work pool. Its workers need retrainer, and the spec at the same path.

    Monitoring is deployed too if the spec asks for it, and so is batch scoring if the spec has an input.

    Args:
        spec: The spec file.
        pool: The name of a work pool that exists.
        workspace: Use this workspace in place of the spec's.
        job_variables: The pool's own, such as `image`. RETRAINER_SPEC in `env` names the spec on workers.

    Returns:
        The id of the retraining deployment.

    Raises:
        UsageError: The spec has a mistake, or there is no such pool.
    """
    with get_client(sync_client=True) as client:
        loaded = load_spec(spec, (), workspace)
        made = [
            register_in_pool(client, loaded, pool, workspace, job_variables or {}, flow_kind)
            for flow_kind in flow_kinds_of(client, loaded)
        ]
    return made[0].id


def register_in_pool(
    client: SyncPrefectClient,
    spec: Spec,
    pool: str,
    workspace: str | None,
    given: Mapping[str, Any],
    flow_kind: FlowKind = RETRAINING,
) -> DeploymentResponse:
    try:
        client.read_work_pool(pool)
    except ObjectNotFound:
        raise UsageError(
            f"The Prefect server has no work pool called {pool!r}.",
            "Make one with `prefect work-pool create NAME --type process`.",
        ) from None
    if not isinstance(given.get("env", {}), Mapping):
        raise UsageError("The job variable env must hold names and values.", "Write it as env.NAME=VALUE.")
    variables = flow_variables(spec, workspace)
    if BACKENDS[spec.workspace].embedded and os.environ.get("RETRAINER_HOME"):
        variables["RETRAINER_HOME"] = str(home_beside(spec.file))
    return register(client, spec, pool, {**given, "env": {**variables, **given.get("env", {})}}, flow_kind)
