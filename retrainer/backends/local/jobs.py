"""Local jobs, as any process sees them: from their folders alone."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from retrainer.backends.local.compute import cores
from retrainer.backends.local.forkserver.client import with_mlflow
from retrainer.backends.local.mlflow_store.tracker import Tracker
from retrainer.backends.local.pipelines import output_of, steps_planned_for
from retrainer.backends.local.state.checksums import damaged_files, require_whole, unseal
from retrainer.backends.local.state.job_folder import SUPERVISOR_LOG, JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import is_held, locked
from retrainer.backends.local.state.model_folder import ModelFolder
from retrainer.backends.local.state.packing import unpack
from retrainer.backends.local.supervision import launcher
from retrainer.backends.local.supervision.processes import stop_orphans
from retrainer.backends.local.supervision.torchrun import process_count
from retrainer.core.base.atomic_files import sync_folder
from retrainer.core.base.damage import damaged, note_once
from retrainer.core.errors import DamagedFileError, RetrainerError, TransientError, UsageError
from retrainer.core.jobs.polling import LOG_PAGE_BYTES, whole_lines
from retrainer.core.records import Asset, Failure, Job, JobRequest, JobState
from retrainer.core.records.jobs import PipelineStep, winner
from retrainer.core.workspace.protocols import Jobs

CANCEL_SECONDS = 60
RUN_AGAIN = "A run that needs the job's outputs starts the job again."


class LocalJobs(Jobs):
    def __init__(self, layout: Layout, launch: Callable[..., int] | None = None) -> None:
        self._layout, self._launch = layout, launch

    def pause(self, waited: float) -> float:
        return min(2, 0.05 + waited / 100)

    def create(self, name: str, request: JobRequest) -> bool:
        self._layout.jobs.mkdir(parents=True, exist_ok=True)
        for asset in request.assets.values():
            require_asset(self._layout, asset)
        self._clear_away(JobFolder(self._layout.jobs / name))
        with self._layout.staged() as staged:
            folder = JobFolder(staged)
            folder.write_request(request)
            folder.write_state(JobState(status="queued", created=datetime.now(UTC)))
            folder.log.touch()
            sync_folder(staged)
            program = launcher.OF_A_PIPELINE if request.graph else launcher.OF_A_COMMAND
            code = (self._launch or launcher.launch)(
                program, staged, self._layout.jobs / name, _threads_for(request), self._layout.withheld_env
            )
            if code not in (0, launcher.NAME_TAKEN):
                output = (staged / SUPERVISOR_LOG).read_text(errors="replace") if staged.exists() else ""
                raise TransientError(f"Job {name} could not be started.", "Run this again.", output[-2000:])
        return code == 0

    def _clear_away(self, folder: JobFolder) -> None:
        """A job whose request cannot be read is as good as deleted, but its folder still holds the name."""
        if folder.path.exists():
            with locked(self._layout.lock("tags")):
                if not is_held(folder.supervisor_lock) and self._read(folder.path.name) is None:
                    with suppress(FileNotFoundError):
                        folder.path.rename(self._layout.aside(folder.path))
        if not folder.path.exists():
            unseal(self._layout, folder.path)

    def get(self, name: str) -> Job | None:
        if (job := self._read(name)) is None or job.status != "completed" or job.expired:
            return job
        return job.model_copy(update={"expired": has_lost_outputs(self._layout, job)})

    def _read(self, name: str) -> Job | None:
        path = self._layout.job(name)
        # A trial has a folder too.
        if path is None or path.parent != self._layout.jobs or not path.is_dir():
            return None
        folder = JobFolder(path)
        try:
            request = folder.request()
        except DamagedFileError as error:
            note_once(error.summary)
            return None
        # The lock first: a supervisor writes its last state before it lets go.
        supervised = is_held(folder.supervisor_lock)
        state = folder.state()
        if not state.finished and not supervised:
            state = _abandoned(state, folder)
        return Job(
            **dict(state),
            name=name,
            pipeline=request.pipeline,
            step=request.step,
            parts=request.parts,
            code=request.code,
            code_files=request.code_files,
            environment=request.environment,
            tags=request.tags | folder.tags(),
            expired=folder.expired_marker.exists(),
        )

    def list(self, pipeline: str | None = None, *, timed: bool = False) -> list[Job]:
        found = (
            self._read(path.name) for path in self._layout.jobs.glob(f"{pipeline}-*" if pipeline else "*")
        )
        jobs = [job for job in found if job and pipeline in (None, job.pipeline)]
        return sorted(jobs, key=lambda job: job.created)

    def latest(self, pipeline: str, step: str, *, other_than: str) -> Job | None:
        folders = [
            JobFolder(path)
            for path in self._layout.jobs.glob(f"{pipeline}-{step}-*")
            if not path.name.startswith(other_than) and JobFolder(path).request_file.exists()
        ]
        found = (self._read(each.path.name) for each in sorted(folders, key=JobFolder.created, reverse=True))
        same = (job for job in found if job and (job.pipeline, job.step) == (pipeline, step))
        return next((job for job in same if job.status != "cancelled"), None)

    def logs(self, name: str, offset: int = 0) -> tuple[str, int]:
        log = self._folder(name).log
        if not log.exists():
            return "", 0
        with log.open("rb") as file:
            # A log that has been trimmed may end before the offset.
            size = log.stat().st_size
            start = file.seek(max(0, size + offset) if offset < 0 else min(offset, size))
            raw = file.read(LOG_PAGE_BYTES)
        raw = whole_lines(raw, growing=is_held(self._folder(name).process_lock))
        return raw.decode(errors="replace"), start + len(raw)

    def cancel(self, name: str) -> None:
        folder = self._folder(name)
        if folder.path.parent != self._layout.jobs:
            raise UsageError(f"{name} is a trial.", f"Cancel its sweep, {name.rpartition('_')[0]}.")
        if folder.state().finished:
            return
        if is_held(folder.supervisor_lock):
            folder.cancel_marker.touch()
        deadline = time.monotonic() + CANCEL_SECONDS
        while is_held(folder.supervisor_lock) and not folder.state().finished:
            if time.monotonic() > deadline:
                raise RetrainerError(
                    f"Job {name} was told to stop, but has not after {CANCEL_SECONDS} s.",
                    "Watch it with `retrainer job list`.",
                )
            time.sleep(0.05)
        if not (state := folder.state()).finished:
            for each in folder.with_trials():
                stop_orphans(each)
            for step in state.steps:
                if step.job and self._read(step.job):
                    self.cancel(step.job)
            ended = _abandoned(state, folder).model_copy(update={"ended": datetime.now(UTC)})
            Tracker(self._layout).close_abandoned(ended)
            folder.write_state(ended)

    def request(self, name: str) -> JobRequest:
        return self._folder(name).request()

    def reports(self, run_id: str, metric: str) -> Sequence[float]:
        return with_mlflow(Tracker(self._layout).reports, run_id, metric, withheld=self._layout.withheld_env)

    def attach(self, run_id: str, folder: Path, place: str) -> None:
        with_mlflow(Tracker(self._layout).attach, run_id, folder, place, withheld=self._layout.withheld_env)

    def annotate(self, run_id: str, metrics: Mapping[str, float], description: str) -> None:
        annotate = Tracker(self._layout).annotate
        with_mlflow(annotate, run_id, metrics, description, withheld=self._layout.withheld_env)

    def tag(self, name: str, tags: Mapping[str, str]) -> None:
        folder = self._folder(name)
        with locked(self._layout.lock("tags")):
            folder.write_tags(folder.tags() | dict(tags))

    def outputs(self, name: str, request: JobRequest) -> dict[str, str]:
        folder = self._folder(name)
        if graph := request.graph:
            jobs = {each.name: self.get(each.job) for each in folder.state().steps if each.job}
            return {
                key: str(self._layout.asset(output_of(job, graph.steps[step].request, output)))
                for key, (step, output) in graph.outputs.items()
                if (job := jobs.get(step))
            }
        paths = {each: folder.named_output(each, kind) for each, kind in request.outputs.items()}
        return {
            key: str(path)
            for key, path in ({"default": folder.outputs / "files"} | paths).items()
            if path.exists()
        }

    def planned_steps(self, request: JobRequest) -> Sequence[PipelineStep]:
        return steps_planned_for(self, request)

    def download(self, name: str, output: str, folder: Path) -> None:
        require_whole(self._layout, source := self._folder(name).outputs / output, RUN_AGAIN)
        shutil.copytree(source, folder, dirs_exist_ok=True)

    def _folder(self, name: str) -> JobFolder:
        path = self._layout.job(name)
        if path is None or not path.is_dir():
            raise UsageError(f"There is no job called {name!r}.", "`retrainer job list` shows the names.")
        return JobFolder(path)


def _abandoned(state: JobState, folder: JobFolder) -> JobState:
    """The end of a job whose supervisor died before recording one."""
    if folder.cancel_marker.exists():
        return state.cut_short(None)
    failure = Failure(kind="lost", message=f"its supervisor ended early (see {folder.path / SUPERVISOR_LOG})")
    return state.cut_short(failure)


def _threads_for(request: JobRequest) -> int:
    at_once = min(request.compute.max_jobs, request.sweep.max_concurrent_trials) if request.sweep else 1
    return max(1, cores() // (at_once * process_count(request)))


def require_asset(layout: Layout, asset: Asset) -> None:
    unpack(layout, path := layout.asset(asset))
    if path.parent == layout.models:
        ModelFolder(path).require_files()
    elif asset.kind == "model":
        require_whole(layout, path, RUN_AGAIN)
    elif path.is_relative_to(layout.data):
        require_whole(layout, layout.data / asset.id.partition("/")[0])
    elif path.is_relative_to(layout.datasets) and path in damaged_files(layout, path.parent):
        raise damaged(path)


def has_lost_outputs(layout: Layout, job: Job) -> bool:
    """A model that is registered has its own copy, so the job's does not count."""
    folder = JobFolder(layout.jobs / job.name)
    sweep = folder.request().sweep if job.trials else None
    best = winner(job.trials, sweep) if sweep else None
    model = layout.asset(Asset(kind="model", id=best.name if best else job.name))
    own = [folder.outputs / "predictions", *([] if model.parent == layout.models else [model])]
    broken = [file for each in own for file in damaged_files(layout, each)]
    if broken:
        note_once(damaged(broken[0], RUN_AGAIN).summary)
    return bool(broken)
