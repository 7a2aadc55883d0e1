"""Resumes a flow run after a crash or a redeploy.

A run keeps its place in its Prefect labels. Its next process reads them, and so does a service that must
stop its job. The jobs themselves are found again by name, in `core.jobs.attempts`.
"""

from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import Any

import httpx
from prefect import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.exceptions import PrefectException

from retrainer.core.base.hashing import digest
from retrainer.core.jobs.heartbeat import unfinished_jobs_of
from retrainer.core.jobs.table import saves_model
from retrainer.core.records import Dataset, Job, Resumption
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import connection_for
from retrainer.tasks.runtime.blocks import workspace_of

# The job that the run last waited for.
JOB_LABEL = "retrainer.job"
_TRAINING_LABEL = "retrainer.programs.training-job"
_DATA_LABEL = "retrainer.data-settings"
# The only thing that tells Prefect's own shutdown from a user's cancel.
SHUTDOWN_MESSAGE = "Runner is shutting down."


def resumable_run() -> FlowRun | None:
    """The current flow run, if it can outlive this process: a deployment's run, or a subflow."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    return run if run and (run.deployment_id or run.parent_task_run_id) else None


def set_labels(run: FlowRun, labels: dict[str, str]) -> None:
    """Adds labels to a flow run. A server that cannot take them does not fail the run."""
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        client.update_flow_run_labels(run.id, dict(labels))


def start_or_resume(spec: Spec) -> Resumption:
    """What the current flow run keeps from an earlier process. A run that keeps no data starts its labels."""
    if (run := resumable_run()) is None:
        return Resumption()
    resumption = resumption_of(run, spec)
    if resumption.data is None:
        set_labels(run, {_DATA_LABEL: _data_settings(spec), _TRAINING_LABEL: ""})
    return resumption


def record_awaited_job(job: Job) -> None:
    """Labels the current flow run with the job that it is about to wait for."""
    if run := resumable_run():
        set_labels(
            run, {JOB_LABEL: job.name} | ({_TRAINING_LABEL: job.name} if saves_model(job.step) else {})
        )


def ends_resumption(state: State[Any]) -> bool:
    """Whether only a retry by hand can follow this state."""
    return state.is_final() and not state.is_crashed() and state.message != SHUTDOWN_MESSAGE


def resumption_of(run: FlowRun, spec: Spec) -> Resumption:
    """Nothing is kept for a retry, which asks for another try on the data as it is now."""
    began = _first_start(run) if run.run_count > 1 else None
    if began is None or run.labels.get(_DATA_LABEL) != _data_settings(spec):
        return Resumption(began=began)
    return Resumption(began=began, data=_trained_on(run, spec))


def _first_start(run: FlowRun) -> datetime | None:
    with get_client(sync_client=True) as client:
        history = sorted(client.read_flow_run_states(run.id), key=lambda state: state.timestamp)
    starts: list[datetime] = []
    for before, state in pairwise([None, *history]):
        assert state is not None
        # A flow with retries of its own goes straight from Running to this state, with its failure's message.
        # So does a run whose pod was evicted, with none, and that one keeps its job.
        awaits = before is not None and before.is_running() and state.name == "AwaitingRetry"
        retried = awaits and run.empirical_policy.retries and (state.message or state.data is not None)
        if state.is_running():
            starts.append(state.timestamp)
        elif retried or ends_resumption(state):
            starts.clear()
    return starts[0] if len(starts) > 1 else None


def _trained_on(run: FlowRun, spec: Spec) -> Dataset | None:
    jobs, name = workspace_of(connection_for(spec)).jobs, run.labels.get(_TRAINING_LABEL)
    # With no label, it may have died between starting the job and saying so.
    job = jobs.get(str(name)) if name else next(iter(unfinished_jobs_of(jobs, spec.name, str(run.id))), None)
    return jobs.request(job.name).data if job and job.pipeline == spec.name and not job.expired else None


def _data_settings(spec: Spec) -> str:
    sections = spec.model_dump(include={"workspace", "azure", "data", "split"})
    return digest([repr(sections), spec.train.bundled])
