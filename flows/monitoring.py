"""Monitoring: the flow to call, and the one behind its deployment."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from prefect import flow, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.states import Completed

from retrainer.core.base.events import Note, emit
from retrainer.core.errors import RetrainerError, explained
from retrainer.core.records import MonitorResult
from retrainer.core.report.notifications import MONITORING
from retrainer.core.spec import Spec, load_spec
from retrainer.flows.decisions import decide_and_deploy
from retrainer.flows.retraining import retrain
from retrainer.flows.unattended import retrain_unattended, served_spec, unattended
from retrainer.tasks import judge_health, measure_predictions
from retrainer.tasks.lifecycle import connect_without_data
from retrainer.tasks.monitoring import retrain_once, roll_back_once
from retrainer.tasks.runtime.flush_task_runs import flush_task_runs
from retrainer.tasks.runtime.run_guard import notify_on_failure

DEGRADED_TAG = "degraded"
_STATES = {"ok": "Completed", "degraded": "Degraded", "suspect_inputs": "SuspectInputs", "no_data": "NoData"}


@flow(name="monitor", persist_result=False)
def monitor(
    spec: str | Path = "retrainer.yaml", force: bool = False, workspace: str | None = None
) -> MonitorResult:
    """Score what the champion has served against the labels that have arrived, and check its inputs.

    With `monitor.retrain`, a new episode of degradation runs `retrain` as a subflow. With
    `monitor.rollback`, a champion that is clearly worse than its predecessor is rolled back instead.

    Args:
        spec: The spec file.
        force: Start a new job even if the log and the labels are the same as before.
        workspace: Use this workspace in place of the spec's.

    Returns:
        The champion's health, with the keys of `retrainer monitor --json` as attributes.

    Raises:
        RetrainerError: The spec has no `monitor`, there is no champion, or the job failed.
    """

    def retrain_here(_key: str) -> str:
        state = retrain(spec, None, False, workspace, return_state=True)
        # It has sent its own notification, and the findings stand whatever came of it.
        why = state.data.summary if isinstance(state.data, RetrainerError) else state.message
        emit(Note(f"The retraining run ended as {state.name}. {why}"))
        return str(state.state_details.flow_run_id)

    with explained():
        return _watch(load_spec(spec, (), workspace), force, retrain_here)


@flow(name="monitor", persist_result=False)
def monitor_unattended(force: bool = False) -> MonitorResult:
    """Score what the champion has served against the labels that have arrived, and check its inputs.

    Args:
        force: Start a new job even if the log and the labels are the same as before.
    """

    def work(_run: FlowRun) -> MonitorResult:
        spec = served_spec(doing=MONITORING)
        return _watch(spec, force, partial(_start_deployment, spec))

    return unattended(work)


def _watch(spec: Spec, force: bool, start_retraining: Callable[[str], str]) -> MonitorResult:
    with notify_on_failure(spec.name, spec.notify, MONITORING), flush_task_runs():
        connection = connect_without_data(spec)
        result = judge_health(connection, spec, measure_predictions(connection, spec, force))
        if spec.monitor and spec.monitor.rollback and result.beaten_by:
            decide = partial(decide_and_deploy, connection, spec, "roll back", "monitoring")
            result = roll_back_once(connection, spec, result, lambda why, to: decide(why, "", to))
        elif spec.monitor and spec.monitor.retrain:
            result = retrain_once(connection, spec, result, start_retraining)
    return cast(MonitorResult, Completed(name=_STATES[result.status], message=result.reason, data=result))


def _start_deployment(spec: Spec, key: str) -> str:
    """Prefect takes each key once, so a crash starts no second run."""
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(f"{retrain_unattended.name}/{spec.name}")
        run = client.create_flow_run_from_deployment(
            deployment.id, tags=[DEGRADED_TAG], idempotency_key=f"{deployment.id} {key}"
        )
    return str(run.id)
