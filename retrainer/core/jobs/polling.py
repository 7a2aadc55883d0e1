"""Follows a job and its log to the end, and turns a bad end into an error that says why."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from retrainer.core.base.events import Note, Output, emit
from retrainer.core.errors import JobError, RetrainerError, TransientError, disk_full
from retrainer.core.jobs.heartbeat import HEARTBEAT_SECONDS, last_heartbeat, send_heartbeat
from retrainer.core.records import Job, JobRequest, Run, Work
from retrainer.core.records.jobs import JobChanged, JobStarted
from retrainer.core.workspace.protocols import Jobs
from retrainer.programs.common.errors import ERROR_PREFIX

TAIL_LINES = 20
SILENCE_SECONDS = 900
ACCESS_REMEDY = (
    "Give Storage Blob Data Contributor on that storage to the compute's managed identity, or to your own "
    "login and set train.identity to {type: user_identity}. `retrainer doctor` says which one a job uses."
)
LOG_PAGE_BYTES = 1 << 20
# What a run passes on also goes to the terminal and to Prefect's database.
MOST_RELAYED_BYTES = 5_000_000


def wait_for_job(jobs: Jobs, work: Work, run: Run | None = None) -> Work:
    """The work with its job completed. Raises if the job failed or was cancelled."""
    job = work.job
    if not job.finished:
        try:
            if run:
                run.on_wait(job)
            if (
                work.reused
                or (datetime.now(UTC) - last_heartbeat(job)).total_seconds() > HEARTBEAT_SECONDS / 2
            ):
                send_heartbeat(jobs, job.name)
            job = _follow(jobs, job, work.request)
        except KeyboardInterrupt:
            # Ctrl-C means that the job is not wanted. Any other end of this process leaves it running.
            jobs.cancel(job.name)
            raise
    if job.status != "completed":
        raise _error_for(jobs, job, work.request)
    return work.model_copy(update={"job": job})


def log_tail(jobs: Jobs, name: str) -> str:
    try:
        return "\n".join(jobs.logs(name, -8000)[0].splitlines()[-TAIL_LINES:])
    except RetrainerError as error:
        return f"(The log could not be read: {error.cause})"


def _follow(jobs: Jobs, job: Job, request: JobRequest) -> Job:
    began = answered = marked = time.monotonic()
    # A job that has run goes back to the queue when it loses its node.
    queued = datetime.now(UTC) if job.started else job.created
    log = Log(jobs, job.name)
    emit(JobStarted(job))
    while not job.finished:
        time.sleep(jobs.pause(time.monotonic() - began))
        try:
            latest = jobs.get(job.name)
        except TransientError:
            # A status call that fails says nothing about the job.
            if time.monotonic() - answered > SILENCE_SECONDS:
                raise
            continue
        answered = time.monotonic()
        if latest is None:
            raise TransientError(f"Job {job.name} has vanished from the workspace.", "Run this again.")
        log.relay(to_the_end=latest.finished)
        if not latest.finished and answered - marked > HEARTBEAT_SECONDS:
            send_heartbeat(jobs, job.name)
            marked = answered
        if latest != job:
            emit(JobChanged(latest))
        job = latest
        if job.status != "queued":
            queued = datetime.now(UTC)
        elif request.queue_timeout and (datetime.now(UTC) - queued).total_seconds() > request.queue_timeout:
            jobs.cancel(job.name)
            raise _queued_too_long(job, request)
    return job


def _queued_too_long(job: Job, request: JobRequest) -> JobError:
    compute = request.compute
    where = f"{compute.name}{f' ({compute.size})' if compute.size else ''}"
    check = "what else is running" if compute.type == "local" else "the target's quota and its other jobs"
    return JobError(
        f"Job {job.name} was cancelled after {request.queue_timeout:g} s in the queue for {where}.",
        f"Check {check} with `retrainer compute list`, or raise train.limits.queue_timeout.",
    )


def _error_for(jobs: Jobs, job: Job, request: JobRequest) -> RetrainerError:
    alone = request.is_job_file
    if job.failure is None:
        so = "" if alone else ", and nothing was registered"
        return JobError(f"Job {job.name} was cancelled{so}.", "Run again to restart it.")
    cause = f"Job {job.name} failed: {job.failure.message}{'' if job.failure.message.endswith('?') else '.'}"
    if job.failure.kind == "disk_full":
        return disk_full()
    if job.failure.kind == "lost":
        return TransientError(cause, "Run again to restart it.", log_tail(jobs, job.name))
    if job.failure.kind == "quota":
        return JobError(
            cause, "Ask for more quota in Azure ML Studio, or choose a smaller size or fewer nodes."
        )
    if job.failure.kind == "access":
        return JobError(cause, ACCESS_REMEDY)
    failed_trials = [trial for trial in job.trials if trial.status == "failed" and not trial.preempted]
    shown = failed_trials[0].name if failed_trials else job.name
    fix = "Raise the limit" if job.failure.kind == "timeout" else "Fix the cause"
    log = log_tail(jobs, shown)
    if (
        request.bundled
        and job.failure.kind == "error"
        and (said := re.findall(f"(?m)^{ERROR_PREFIX}(.+)", log))
    ):
        cause = f"{cause if failed_trials else f'Job {job.name} failed.'} {said[0]}"
    elif job.failure.out_of_memory:
        fix = "If memory ran out, use a smaller model or a larger machine,"
    # These two are MLflow's own errors, of which a job leaves only the text.
    if re.search(r"Run (with id=|')\w+'? not found", log):
        fix = "Remove the script's mlflow.set_tracking_uri call, since a job is given its own,"
    if "logged-models" in log or "log_model() got an unexpected keyword argument 'name'" in log:
        fix = "Azure has no route for MLflow 3's log_model, so use save_model into ${{outputs.model}},"
    return JobError(
        cause,
        f"{'' if alone else 'Nothing was registered. '}{fix} and run again. "
        f"The whole log: retrainer job logs {shown}",
        log,
    )


def whole_lines(page: bytes, *, growing: bool) -> bytes:
    """Leaves an unfinished or cut line for the next call, unless it fills the page."""
    end = max(page.rfind(b"\n"), page.rfind(b"\r")) + 1
    if len(page) >= LOG_PAGE_BYTES:
        return page[:end] or page
    return page[:end] if growing else page


def pages_of(jobs: Jobs, name: str, offset: int) -> Iterator[tuple[str, int]]:
    """All that the log holds from `offset` on, with the offset after each page."""
    while True:
        text, end = jobs.logs(name, offset)
        yield text, end
        if end <= offset:
            return
        offset = end


class Log:
    """Passes a job's new lines on. A log that cannot be read must not fail a job that is paid for."""

    def __init__(self, jobs: Jobs, name: str) -> None:
        self._jobs, self._name = jobs, name
        self._offset, self._warned = 0, False

    def relay(self, *, to_the_end: bool = False) -> None:
        if self._offset > MOST_RELAYED_BYTES:
            return
        try:
            for text, end in pages_of(self._jobs, self._name, self._offset):
                self._offset = end
                if text:
                    emit(Output(text))
                if self._offset > MOST_RELAYED_BYTES:
                    emit(
                        Note(f"The rest of this long log is not shown. See: retrainer job logs {self._name}")
                    )
                # Each page is a request to Azure.
                if self._offset > MOST_RELAYED_BYTES or not to_the_end:
                    return
        except RetrainerError as error:
            if not self._warned:
                emit(Note(f"The log of {self._name} cannot be read, but the job goes on. {error.cause}"))
            self._warned = True
