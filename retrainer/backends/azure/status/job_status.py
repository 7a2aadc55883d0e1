"""Reads how far a job and its trials have come, from the job service, MLflow and storage."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from mlflow.entities import Run

from retrainer.backends.azure.client.blobs import THREADS, Blobs
from retrainer.backends.azure.client.errors import ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.documents import node_name
from retrainer.backends.azure.status.artifacts import artifacts_of, collected_from, model_folder
from retrainer.backends.azure.status.run_history import RunHistory
from retrainer.backends.azure.status.status_mapping import sampled_inputs, status_of, timed_out
from retrainer.core.errors import UsageError
from retrainer.core.jobs.sweeps.mistakes import sweep_failure
from retrainer.core.jobs.table import saves_model
from retrainer.core.records import Failure, JobRequest, JobState, Status, SweepRequest, Trial
from retrainer.core.records.jobs import PipelineStep, winner
from retrainer.core.registry.mlflow_tags import HOLDOUT_PREFIX
from retrainer.core.spec.references import DatastorePath

_RUN_STATUSES: dict[str, Status] = {
    "SCHEDULED": "queued",
    "FINISHED": "completed",
    "FAILED": "failed",
    "KILLED": "cancelled",
}
_TRIAL = re.compile(r"_(\d+)$")
_UNFINISHED = ("queued", "running")


def listed_state(job: Any) -> JobState:
    """What the job's own record says, with no further call. It may lack the times."""
    started, ended = (_moment((job.properties or {}).get(key)) for key in ("StartTimeUtc", "EndTimeUtc"))
    created = job.creation_context.created_at
    return JobState(
        status=status_of(job.status),
        created=created if created.tzinfo else created.replace(tzinfo=UTC),
        started=started,
        ended=ended,
        run_id=job.name,
    )


class JobStatusReader:
    def __init__(self, session: Session) -> None:
        self._session, self._blobs = session, Blobs(session)
        self.history = RunHistory(session)
        self._experiments: dict[str, str] = {}
        self._has_model: dict[str, bool] = {}
        self._ended_pipelines: dict[str, JobState] = {}

    def of(self, job: Any, request: JobRequest) -> JobState:
        state = self.history.timed(job.name, listed_state(job))
        if request.sweep:
            return self._of_sweep(job, state, request.sweep, request.timeout)
        if request.graph or (job.type == "pipeline" and request.is_job_file):
            return self._of_pipeline(job.name, state, request)
        if not state.finished or (
            state.status == "completed" and not (saves_model(request.step) or request.is_job_file)
        ):
            return state
        if request.step == "batch":
            # A pipeline's own error says only that a step failed.
            failed = (step.name for step in self.steps(job.name) if status_of(step.status) == "failed")
            return (
                state.cut_short(self._failure(next(failed, job.name))) if state.status == "failed" else state
            )
        state = _with_metrics(state, self._run(job.name))
        if state.status == "completed":
            return state.model_copy(update={"has_model": self._saved_a_model(artifacts_of(job.name))})
        if state.status == "failed":
            return state.cut_short(self._failure(job.name))
        return state.cut_short(timed_out(state.started, state.ended, request.timeout))

    def _of_pipeline(self, name: str, state: JobState, request: JobRequest) -> JobState:
        if name in self._ended_pipelines:
            return self._ended_pipelines[name]
        graph = request.graph
        titles = {node_name(each): each for each in (graph.steps if graph else ())}
        steps = [_step(child, titles) for child in self.steps(name)]
        state = state.model_copy(update={"steps": tuple(steps)})
        if not state.finished:
            # Azure calls a pipeline running while its steps wait for nodes.
            waits = {each.status for each in steps} & {"queued", "running"} == {"queued"}
            return state.model_copy(update={"status": "queued"}) if waits else state
        if state.status != "completed":
            return state.cut_short(
                self._failure_among(steps, request)
                or (self._failure(name) if state.status == "failed" else None)
            )
        if graph:
            runs = {each.name: self._run(str(each.job)) for each in steps if each.name in graph.steps}
            metrics = graph.merged({key: _with_metrics(state, run).metrics for key, run in runs.items()})
            has_model = self._saved_a_model(collected_from(request.pipeline, name))
            state = state.model_copy(update={"metrics": metrics, "has_model": has_model})
        self._ended_pipelines[name] = state
        return state

    def _failure_among(self, steps: list[PipelineStep], request: JobRequest) -> Failure | None:
        """A pipeline's own error says only that a step failed."""
        for step in (each for each in steps if each.status in ("failed", "cancelled")):
            entry, own = (
                self.history.of(str(step.job), finished=True),
                request.graph and request.graph.steps.get(step.name),
            )
            late = timed_out(entry.started, entry.ended, own.request.timeout if own else None)
            if found := entry.failure if step.status == "failed" else late:
                return found.model_copy(update={"message": f"step {step.name} failed: {found.message}"})
        return None

    def _of_sweep(self, job: Any, state: JobState, sweep: SweepRequest, timeout: float | None) -> JobState:
        name = job.name
        runs: dict[str, Run | None] = {run.info.run_id: run for run in self._searched(name)}
        # A sweep also has a child that builds its image.
        waiting = all(run and _status(run) == "queued" for each, run in runs.items() if _TRIAL.search(each))
        # The search may lag or fail. A sweep taken for queued would be cancelled, and one taken to have
        # no winner would be paid for again.
        if len(runs) < sweep.max_total_trials if state.finished else waiting:
            children = self._children(name)
            others = [job.properties.get("best_child_run_id"), *(child.name for child in children)]
            runs = dict.fromkeys(filter(None, others)) | runs
            if not state.finished:
                runs |= {child.name: None for child in children if status_of(child.status) != "queued"}
        numbered = {int(match[1]): each for each in runs if (match := _TRIAL.search(each))}

        def trial(number: int) -> Trial:
            run = runs[numbered[number]]
            # The search index may lag behind the end of the sweep.
            if run is None or (
                state.finished and (_status(run) in _UNFINISHED or sweep.metric not in run.data.metrics)
            ):
                run = self._run(numbered[number])
            return self._trial(run, sweep, timeout)

        with ThreadPoolExecutor(THREADS) as pool:
            trials = list(pool.map(trial, sorted(numbered)))
        state = state.model_copy(update={"trials": tuple(trials)})
        if not state.finished:
            # Azure calls a sweep running from the moment that it has queued a trial.
            if all(each.status == "queued" for each in trials):
                return state.model_copy(update={"status": "queued", "started": None})
            return state
        state = _with_metrics(state, self._run(name))
        late = timed_out(state.created, state.ended, sweep.timeout) is not None
        if state.status == "cancelled" and not late:
            return state.cut_short(None)
        if winner(trials, sweep):
            return state.model_copy(update={"status": "completed"})
        if state.status == "failed" and not trials:
            return state.cut_short(self._failure(name))
        return state.cut_short(sweep_failure(trials, sweep, timed_out=late))

    def _searched(self, sweep: str) -> list[Run]:
        """A sweep's children through MLflow, since the SDK's list of them stops after its first page."""
        if sweep not in self._experiments:
            self._experiments[sweep] = self._run(sweep).info.experiment_id

        def search(_: object) -> list[Run]:
            runs: list[Run] = []
            token = None
            while True:
                page = self._session.mlflow.search_runs(
                    [self._experiments[sweep]], f"tags.mlflow.parentRunId = '{sweep}'", page_token=token
                )
                runs += page
                if not (token := page.token):
                    return runs

        try:
            return self._session.call(f"list the trials of {sweep}", search)
        except (UsageError, ForbiddenError):
            return []

    def _trial(self, run: Run, sweep: SweepRequest, timeout: float | None) -> Trial:
        name, status = run.info.run_id, _status(run)
        state = _with_metrics(JobState(status=status, created=datetime.now(UTC)), run)
        if state.finished:
            state = self.history.timed(name, state)
        if status in ("failed", "cancelled"):
            state = state.cut_short(
                self._failure(name) if status == "failed" else timed_out(state.started, state.ended, timeout)
            )
        return Trial(
            name=name,
            inputs=sweep.inputs_of(sampled_inputs(sweep, run.data.tags, run.data.params)),
            status=state.status,
            score=state.metrics.get(sweep.metric) if status == "completed" else None,
            run_id=name,
            has_model=status == "completed" and sweep.needs_model and self._saved_a_model(artifacts_of(name)),
            failure=state.failure,
            seconds=state.seconds,
            usage=state.usage,
            logged=state.logged_instead_of(sweep.metric),
        )

    def _saved_a_model(self, artifacts: DatastorePath) -> bool:
        if not self._has_model.get(key := str(artifacts)):
            self._has_model[key] = model_folder(self._blobs, artifacts) is not None
        return self._has_model[key]

    def _run(self, name: str) -> Run:
        return self._session.call(f"read the run {name}", lambda _: self._session.mlflow.get_run(name))

    def _failure(self, name: str) -> Failure:
        return self.history.of(name, finished=True).failure

    def steps(self, pipeline: str) -> list[Any]:
        """A pipeline's steps, in the order in which Azure made them."""
        return sorted(self._children(pipeline), key=lambda step: step.creation_context.created_at)

    def _children(self, name: str) -> list[Any]:
        return self._session.call(
            f"list the children of {name}", lambda c: [*filter(None, c.jobs.list(parent_job_name=name))]
        )


def _step(child: Any, titles: dict[str, str]) -> PipelineStep:
    """A reused step is an empty run, which names the one that did the work."""
    earlier = (child.properties or {}).get("azureml.reusedrunid")
    title = child.display_name or child.name
    return PipelineStep(
        name=titles.get(title, title),
        status=status_of(child.status),
        reused=bool(earlier),
        job=earlier or child.name,
    )


def _status(run: Run) -> Status:
    return _RUN_STATUSES.get(run.info.status, "running")


def _with_metrics(state: JobState, run: Run) -> JobState:
    metrics = {
        key: value if math.isfinite(value) else None
        for key, value in run.data.metrics.items()
        # The gate's, which the job did not log.
        if not key.startswith(HOLDOUT_PREFIX)
    }
    return state.model_copy(update={"metrics": metrics})


def _moment(text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
