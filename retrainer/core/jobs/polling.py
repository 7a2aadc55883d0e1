"""Follows a job to its end, and turns a bad end into an error that says why."""

import re
import time
from datetime import UTC, datetime

from retrainer.core.errors import JobError, RetrainerError, TransientError, disk_full
from retrainer.core.events import JobChanged, JobStarted, emit
from retrainer.core.jobs.heartbeat import HEARTBEAT_SECONDS, last_heartbeat, send_heartbeat
from retrainer.core.jobs.logs import Log
from retrainer.core.records import Job, JobRequest, Run, Work
from retrainer.core.workspace import Jobs
from retrainer.training.common.errors import ERROR_PREFIX

TAIL_LINES = 20
SILENCE_SECONDS = 900
ACCESS_REMEDY = (
    "Give Storage Blob Data Contributor on that storage to the compute's managed identity, or to your own "
    "login and set train.identity to {type: user_identity}. `retrainer doctor` says which one a job uses."
)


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
    alone = request.step == "job"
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
