"""A spec that is being served: what its runner, its watcher and its alarms share."""

from datetime import UTC, datetime
from functools import partial
from typing import Literal, Protocol

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound
from prefect.utilities.urls import url_for

from retrainer.core.base.events import Output, emit
from retrainer.core.errors import UsageError
from retrainer.core.records import ModelVersion
from retrainer.core.report.notifications import Notification
from retrainer.core.report.runs import FailedRun, record_failure
from retrainer.core.spec import Spec, load_spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import connection_for, service_folder
from retrainer.deployments.flow_kinds import DECIDING, MONITORING, RETRAINING, SCORING, FlowKind
from retrainer.deployments.serve.flow_runs import FlowRuns
from retrainer.deployments.serve.state_file import ServiceState
from retrainer.tasks.runtime.artifacts import publish_manual_change
from retrainer.tasks.runtime.blocks import workspace_of
from retrainer.tasks.runtime.send_notifications import send_notification


class Register(Protocol):
    def __call__(
        self, client: SyncPrefectClient, spec: Spec, *, flow_kind: FlowKind
    ) -> DeploymentResponse: ...


class ServedSpec:
    def __init__(
        self,
        spec: Spec,
        client: SyncPrefectClient,
        register: Register,
        workspace: str | None,
        flow_kind: FlowKind = RETRAINING,
    ) -> None:
        self.spec, self.name, self.workspace_name = spec, spec.name, workspace
        self.flow_kind, self.title = flow_kind, f"{spec.name}{flow_kind.suffix}"
        self.home = connection_for(spec).home
        self.memory = ServiceState(service_folder(self.home) / f"{self.title}.json")
        # What the latest run's process printed.
        self.log = service_folder(self.home) / f"{self.title}.log"
        self._client, self._register = client, partial(register, client, flow_kind=flow_kind)
        self.deployment = self._register(spec)
        self._champion: ModelVersion | None = None
        # Why the spec's file cannot be loaded now.
        self.problem: UsageError | None = None

    @property
    def workspace(self) -> Workspace:
        return workspace_of(connection_for(self.spec))

    @property
    def runs(self) -> FlowRuns:
        return FlowRuns(self._client, self.deployment.id)

    @property
    def page(self) -> str:
        return str(url_for("deployment", self.deployment.id))

    def refresh(self) -> None:
        """Follows edits to the spec, and brings back a deployment that was deleted."""
        try:
            self.deployment = self._client.read_deployment(self.deployment.id)
        except ObjectNotFound:
            self.deployment = self._register(self.spec)
        try:
            spec, self.problem = load_spec(self.spec.file, (), self.workspace_name), None
        except UsageError as error:
            self.problem = error
            raise
        if spec.name != self.name:
            raise UsageError(f"{spec.file} now names {spec.name}.", "Restart the service to serve that.")
        if spec != self.spec:
            for kind, what in ((SCORING, "batch scoring"), (MONITORING, "monitoring")):
                if kind.is_wanted(spec) and not kind.is_wanted(self.spec) and self.flow_kind is RETRAINING:
                    self.say(f"restart the service if it is not yet serving {what}.")
            self.deployment, self.spec = self._register(spec), spec
            self.say("the spec has changed, and is served as it now is.")

    def follow_champion(self) -> None:
        """A rollback may be made from anywhere, and with no server to tell."""
        if (chosen := self.workspace.models.chosen_by_hand(self.name)) and self._champion:
            # A run of its own, which also moves the endpoints.
            deciding = self._client.read_deployment_by_name(f"{DECIDING.flow.name}/{self.name}")
            self._client.create_flow_run_from_deployment(
                deciding.id,
                parameters={
                    "action": "roll back",
                    "your_name": "a move of MLflow's alias",
                    "version": chosen,
                },
                idempotency_key=f"{deciding.id} alias {chosen} after {self._champion.version}",
            )
        champion = next(reversed(self.workspace.models.versions(self.name)), None)
        if champion and champion != self._champion:
            publish_manual_change(self._client, self.spec, champion)
            self._champion = champion

    def record(self, run: FlowRun, outcome: Literal["failed", "cancelled"], reason: str) -> None:
        """For the history, an end that the run's own process could not record."""
        if self.flow_kind is RETRAINING:
            ended = FailedRun(
                outcome=outcome, reason=reason, ended=datetime.now(UTC), flow_run=url_for(run) or ""
            )
            record_failure(self.home, self.name, ended)

    def say(self, text: str) -> None:
        emit(Output(f"{self.title}: {text}"))

    def notify_once(self, notification: Notification, run: FlowRun | None = None) -> None:
        key = f"{notification.kind} {notification.key}"
        if not self.memory.has_told(key):
            self.say(f"{notification.subject} {notification.message}")
            send_notification(
                notification,
                self.spec.notify,
                str(run.id) if run else None,
                url_for(run) if run else self.page,
            )
            self.memory.told(key)
