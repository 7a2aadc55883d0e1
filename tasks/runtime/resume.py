"""Keeps a run's place in its labels, for a service that must stop its job and for its own next process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import httpx
from prefect import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import PrefectException

from retrainer.core.events import Event, JobStarted, listening
from retrainer.core.jobs.fingerprint import digest
from retrainer.core.jobs.heartbeat import unfinished_jobs_of
from retrainer.core.records import Dataset
from retrainer.core.spec import Spec
from retrainer.core.system.state_dir import connection_for
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.resume_state import Resumption

# The job that the run last waited for.
JOB_LABEL = "retrainer.job"
_TRAINING_LABEL = "retrainer.training-job"
_DATA_LABEL = "retrainer.data-settings"
# The only thing that tells Prefect's own shutdown from a user's cancel.
SHUTDOWN_MESSAGE = "Runner is shutting down."


def set_labels(run: FlowRun, labels: dict[str, str]) -> None:
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        client.update_flow_run_labels(run.id, dict(labels))


def ends_resumption(state: State[Any]) -> bool:
    """Whether only a retry by hand can follow it."""
    return state.is_final() and not state.is_crashed() and state.message != SHUTDOWN_MESSAGE


@contextmanager
def bookmarking(run: FlowRun, spec: Spec, kept: Resumption) -> Iterator[None]:
    def note(event: Event) -> None:
        if isinstance(event, JobStarted):
            trains = event.job.step in ("train", "sweep")
            set_labels(run, dict.fromkeys([JOB_LABEL, *[_TRAINING_LABEL] * trains], event.job.name))

    if kept.data is None:
        set_labels(run, {_DATA_LABEL: _data_settings(spec), _TRAINING_LABEL: ""})
    with listening(note):
        yield


def resumption_of(run: FlowRun, spec: Spec) -> Resumption:
    """Nothing is kept for a retry by hand, which asks for another try on the data as it is now."""
    began = _first_start(run) if run.run_count > 1 else None
    if began is None or run.labels.get(_DATA_LABEL) != _data_settings(spec):
        return Resumption(began)
    return Resumption(began, _trained_on(run, spec))


def _first_start(run: FlowRun) -> datetime | None:
    with get_client(sync_client=True) as client:
        history = sorted(client.read_flow_run_states(run.id), key=lambda state: state.timestamp)
    starts: list[datetime] = []
    for state in history:
        if state.is_running():
            starts.append(state.timestamp)
        elif ends_resumption(state):
            starts.clear()
    return starts[0] if len(starts) > 1 else None


def _trained_on(run: FlowRun, spec: Spec) -> Dataset | None:
    jobs, name = workspace_of(connection_for(spec)).jobs, run.labels.get(_TRAINING_LABEL)
    # With no label, it may have died between starting the job and saying so.
    job = jobs.get(str(name)) if name else next(iter(unfinished_jobs_of(jobs, spec.name, str(run.id))), None)
    return jobs.request(job.name).data if job and not job.expired else None


def _data_settings(spec: Spec) -> str:
    sections = spec.model_dump(include={"workspace", "azure", "data", "split"})
    return digest([repr(sections), spec.train.bundled])
