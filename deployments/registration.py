"""Makes a spec a Prefect deployment, with its schedule and its run form."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound

from retrainer.core.base.hashing import digest
from retrainer.core.errors import UsageError
from retrainer.core.report.links import links_of
from retrainer.core.report.summary import escape_markdown, link_line
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import home_beside
from retrainer.deployments.flow_kinds import FLOW_KINDS, RETRAINING, FlowKind
from retrainer.flows.unattended import NAME_VARIABLE, SPEC_VARIABLE, WORKSPACE_VARIABLE

HEARTBEAT_SECONDS = 30


def flow_variables(spec: Spec, workspace: str | None) -> dict[str, str]:
    """What a flow's process needs to know, and the form cannot set. `workspace` replaces the spec's."""
    return {
        SPEC_VARIABLE: str(spec.file),
        NAME_VARIABLE: spec.name,
        "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
    } | ({WORKSPACE_VARIABLE: workspace} if workspace else {})


def register(
    client: SyncPrefectClient,
    spec: Spec,
    pool: str | None = None,
    job_variables: Mapping[str, Any] | None = None,
    flow_kind: FlowKind = RETRAINING,
) -> DeploymentResponse:
    """Writes only what has changed, since each write deletes the runs that are scheduled ahead."""
    triggers, flow = flow_kind.schedule_of(spec), flow_kind.flow
    try:
        schedule = CronSchedule(cron=triggers.cron, timezone=triggers.timezone) if triggers.cron else None
    except ValueError:
        raise UsageError(
            f"{spec.file.name}: {flow_kind.section}.cron: Prefect cannot schedule this.",
            'Write one such as "0 3 * * 1".',
        ) from None
    what = f"{flow_kind.verb} {escape_markdown(spec.name)} as {escape_markdown(spec.file)} says."
    links = links_of(home_beside(spec.file), spec.name, None)
    pages = link_line({"All models": links.served.pages, "History": links.history})
    fields: dict[str, Any] = {
        "description": f"{what} {describe_triggers(spec, flow_kind)}\n\n{pages}".strip(),
        "entrypoint": f"{flow.fn.__module__}.{flow.fn.__name__}",
        "parameter_openapi_schema": _form(flow_kind),
        "enforce_parameter_schema": True,
        "work_pool_name": pool,
        "job_variables": dict(job_variables or {}),
    }
    version, found = digest([fields, triggers.cron, triggers.timezone]), None
    with suppress(ObjectNotFound):
        found = client.read_deployment_by_name(f"{flow.name}/{spec.name}")
    if found and found.version == version:
        return found
    created = client.create_deployment(
        client.create_flow_from_name(flow.name),
        spec.name,
        version=version,
        schedules=[DeploymentScheduleCreate(schedule=schedule, slug="cron")] if schedule else [],
        paused=found.paused if found else False,
        tags=found.tags if found else ["retrainer"],
        **fields,
    )
    return client.read_deployment(created)


def flow_kinds_of(client: SyncPrefectClient, spec: Spec) -> list[FlowKind]:
    """A flow stays among them once deployed, so that a schedule that has left the spec is removed."""

    def is_deployed(kind: FlowKind) -> bool:
        with suppress(ObjectNotFound):
            return bool(client.read_deployment_by_name(f"{kind.flow.name}/{spec.name}"))
        return False

    return [kind for kind in FLOW_KINDS if kind.is_wanted(spec) or is_deployed(kind)]


def describe_triggers(spec: Spec, flow_kind: FlowKind = RETRAINING) -> str:
    triggers = flow_kind.schedule_of(spec)
    ways = [f"at `{triggers.cron}` in {triggers.timezone}"] if triggers.cron else []
    ways += ["when new data arrives"] if flow_kind is RETRAINING and spec.triggers.new_data else []
    return f"It runs {', '.join(ways)}, and by hand." if ways else "It runs by hand."


def _form(flow_kind: FlowKind) -> dict[str, Any]:
    schema = flow_kind.flow.parameters.model_dump_for_openapi()
    for name, field in schema["properties"].items():
        field["title"] = name.replace("_", " ").capitalize()
    return schema | {"additionalProperties": False}
