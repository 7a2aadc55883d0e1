"""Sees a pipeline through: starts each step's job once its inputs exist, and gathers their logs."""

import time
from collections import Counter
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.mlflow_store.database import disconnect_before_forks
from retrainer.backends.local.mlflow_store.tracker import Tracker
from retrainer.backends.local.pipelines import earlier_steps, linked, output_of, why_forced, why_new
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.supervision import launcher
from retrainer.backends.local.supervision.outputs import gather_pipeline_model
from retrainer.core.errors import RetrainerError, TransientError, UsageError
from retrainer.core.jobs.attempts import FLOW_RUN_TAG, MAX_RESTARTS, history_of, submit_or_attach
from retrainer.core.jobs.polling import pages_of
from retrainer.core.records import DISK_FULL, Failure, Job, JobRequest, Run, Status
from retrainer.core.records.jobs import PipelineStep

_POLL_SECONDS = 0.03


def supervise(path: Path) -> None:
    disconnect_before_forks()
    # Once, for all the steps' supervisors.
    for module in (launcher.OF_A_COMMAND, "retrainer.backends.local.mlflow_store.tracking_proxy"):
        import_module(module)
    PipelineScheduler(Layout(path.parents[1]), folder := JobFolder(path), folder.request()).run()


class PipelineScheduler:
    """Each step has a supervisor of its own. If this process dies they go on, for its successor to find."""

    def __init__(self, layout: Layout, folder: JobFolder, request: JobRequest) -> None:
        assert request.graph is not None
        self._layout, self._folder, self._request, self._graph = layout, folder, request, request.graph
        self._jobs, self._tracker = LocalJobs(layout, launcher.launch_in_a_fork), Tracker(layout)
        self._state, self._steps = (
            folder.state(),
            {name: PipelineStep(name=name) for name in self._graph.steps},
        )
        self._earlier, self._done = earlier_steps(self._jobs, request.pipeline), dict[str, Job]()
        # How much of each running step's log has been passed on.
        self._running: dict[str, int] = {}
        self._failure: Failure | None = None
        self._restarts = Counter[str]()
        # The same in each attempt of one run, so that a forced step is not forced twice.
        self._run = f"{request.tags.get(FLOW_RUN_TAG, folder.path.name)}/steps"

    def run(self) -> None:
        run_id = self._tracker.start_run(self._request, self._folder.path.name)
        self._update(status="running", started=datetime.now(UTC), run_id=run_id)
        for earlier in history_of(self._jobs, self._request):
            if earlier.failure and earlier.failure.kind == "lost":
                self._tracker.close_abandoned(earlier)
        while True:
            for name in [*self._running]:
                self._look_at(name)
            stops = self._is_cancelled() or (self._failure and not self._graph.continue_on_step_failure)
            for name in () if stops else self._steps:
                if self._is_ready(name) and not self._is_cancelled():
                    self._start(name, run_id)
            if not self._running:
                break
            for name in self._running if stops else ():
                self._jobs.cancel(str(self._steps[name].job))
            time.sleep(_POLL_SECONDS)
        is_whole = len(self._done) == len(self._steps)
        has_model = is_whole and self._gather_model()
        status: Status = "failed" if self._failure else "completed" if is_whole else "cancelled"
        self._tracker.finish_run(run_id, status, self._request.inputs)
        metrics = self._graph.merged({name: job.metrics for name, job in self._done.items()})
        self._update(
            status=status,
            failure=self._failure,
            has_model=has_model,
            metrics=metrics,
            ended=datetime.now(UTC),
        )

    def _gather_model(self) -> bool:
        if self._graph.model is None:
            return False
        name, output = self._graph.model
        saved = self._layout.asset(output_of(self._done[name], self._graph.steps[name].request, output))
        try:
            return gather_pipeline_model(self._layout, self._folder, self._request, saved)
        except (UsageError, OSError) as error:
            why = error.summary if isinstance(error, UsageError) else str(error)
            refused = Failure(kind="error", message=f"its model was refused. {why.rstrip('.')}")
            self._fail(name, DISK_FULL if self._layout.is_full() else refused)
            return False

    def _is_cancelled(self) -> bool:
        return self._folder.cancel_marker.exists()

    def _is_ready(self, name: str) -> bool:
        sources = (source for source, _ in self._graph.steps[name].links.values())
        return self._steps[name].status == "not_started" and all(each in self._done for each in sources)

    def _start(self, name: str, run_id: str) -> None:
        step = self._graph.steps[name]
        request, forced = (
            linked(step, self._graph.steps, self._done, step.data_assets(self._request)),
            why_forced(step, force_rerun=self._graph.force_rerun),
        )
        request = request.model_copy(update={"tags": request.tags | {"mlflow.parentRunId": run_id}})
        try:
            self._require_inputs(request, step.links)
            work = submit_or_attach(self._jobs, request, Run(self._run, force=bool(forced)))
        except RetrainerError as error:
            kind = "lost" if isinstance(error, TransientError) else "error"
            self._fail(name, Failure.model_validate({"kind": kind, "message": error.summary.rstrip(".")}))
            self._change(name, status="failed")
            return
        reused = work.job.tags.get("mlflow.parentRunId") != run_id
        why = (
            ""
            if reused
            else forced or ", and ".join(work.why) or why_new(request, self._earlier.get(name), step.links)
        )
        self._say(
            name,
            f"Reusing job {work.job.name}." if reused else f"Starting job {work.job.name}, since {why}.",
        )
        self._change(name, job=work.job.name, reused=reused, why=why, status=work.job.status)
        if reused and work.job.status == "completed":
            self._done[name] = work.job
        else:
            self._running[name] = 0

    def _require_inputs(self, request: JobRequest, links: dict[str, tuple[str, str]]) -> None:
        for name, (source, output) in links.items():
            path = self._layout.asset(asset := request.assets[name])
            if asset.kind == "artifacts":
                path.mkdir(parents=True, exist_ok=True)
            elif not path.exists():
                raise UsageError(
                    f"{source} wrote no {output}, or that has been removed since.", "--force runs it again."
                )

    def _look_at(self, name: str) -> None:
        job = self._jobs.get(known := str(self._steps[name].job))
        if job is None:
            raise TransientError(f"Job {known} has vanished from the workspace.")
        for text, end in pages_of(self._jobs, known, self._running[name]):
            self._running[name] = end
            self._say(name, text)
        if job.finished:
            del self._running[name]
            if job.status == "completed":
                self._done[name] = job
            elif job.failure and job.failure.kind == "lost" and self._restarts[name] < MAX_RESTARTS:
                self._restarts[name] += 1
                self._say(name, f"Interrupted: {job.failure.message}.")
                self._change(name, status="not_started")
                return
            elif job.failure:
                self._fail(name, job.failure)
        if job.status != self._steps[name].status:
            self._change(name, status=job.status)

    def _fail(self, name: str, failure: Failure) -> None:
        self._say(name, f"Failed: {failure.message}.")
        named = failure.model_copy(update={"message": f"step {name} failed: {failure.message}"})
        self._failure = self._failure or named

    def _say(self, name: str, text: str) -> None:
        if text:
            self._folder.say("\n".join(f"[{name}] {line}" for line in text.splitlines()))
        if self._folder.has_long_log:
            self._folder.trim_log()

    def _change(self, name: str, **changes: object) -> None:
        self._steps[name] = self._steps[name].model_copy(update=changes)
        self._update()

    def _update(self, **changes: object) -> None:
        self._state = self._state.model_copy(update=changes | {"steps": tuple(self._steps.values())})
        self._folder.write_state(self._state)
