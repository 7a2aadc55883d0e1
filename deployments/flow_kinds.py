"""The flows that a spec can be deployed as."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import FlowRun

from retrainer.core.jobs.heartbeat import cancel_jobs_of
from retrainer.core.report import notifications
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.triggers import Schedule
from retrainer.core.workspace.protocols import Workspace
from retrainer.flows.decisions import decide_unattended
from retrainer.flows.monitoring import monitor_unattended
from retrainer.flows.scoring import score_batch_unattended
from retrainer.flows.unattended import retrain_unattended
from retrainer.tasks.runtime.resume_flow_run import JOB_LABEL


@dataclass(frozen=True)
class FlowKind:
    flow: Flow[..., Any]
    # Begins its description.
    verb: str
    # Begins the notification of a failure.
    doing: str
    # Follows the spec's name in a service's files and messages.
    suffix: str
    # Where the spec has its schedule.
    section: str
    schedule_of: Callable[[Spec], Schedule]
    # Given the spec's name, a cancelled run and the time of its cancel. Returns the jobs to report.
    stop_jobs: Callable[[Workspace, str, FlowRun, datetime], list[str]]
    # Whether a spec has such a deployment.
    is_wanted: Callable[[Spec], bool] = lambda spec: True


def _stop_training(workspace: Workspace, name: str, run: FlowRun, since: datetime) -> list[str]:
    return cancel_jobs_of(workspace.jobs, name, str(run.id), str(run.labels.get(JOB_LABEL, "")), since)


def _stop_scoring(workspace: Workspace, name: str, run: FlowRun, since: datetime) -> list[str]:
    if awaited := run.labels.get(JOB_LABEL):
        workspace.batch.cancel(str(awaited))
    return []


RETRAINING = FlowKind(
    retrain_unattended,
    "Retrains",
    notifications.RETRAINING,
    "",
    "triggers",
    lambda spec: spec.triggers,
    _stop_training,
)
SCORING = FlowKind(
    score_batch_unattended,
    "Scores with",
    notifications.SCORING,
    ".batch",
    "deploy.batch",
    lambda spec: spec.deploy.batch or Schedule(),
    _stop_scoring,
    lambda spec: bool(spec.deploy.batch and spec.deploy.batch.output),
)
MONITORING = FlowKind(
    monitor_unattended,
    "Monitors",
    notifications.MONITORING,
    ".monitor",
    "monitor",
    lambda spec: spec.monitor or Schedule(),
    _stop_training,
    lambda spec: spec.monitor is not None,
)
DECIDING = FlowKind(
    decide_unattended,
    "Approves, rejects or rolls back",
    notifications.DECIDING,
    ".decide",
    "promote",
    lambda spec: Schedule(),
    _stop_training,
)
FLOW_KINDS = (RETRAINING, SCORING, MONITORING, DECIDING)
