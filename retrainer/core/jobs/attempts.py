"""Never pay twice: decides whether work needs a new job, what that takes over, and submits it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from retrainer.core.base.events import Note, emit
from retrainer.core.base.hashing import digest
from retrainer.core.errors import JobError, TransientError
from retrainer.core.jobs.fingerprint import differences, job_name
from retrainer.core.records import FALLBACK_TAG, Job, JobRequest, Run, Work
from retrainer.core.spec.commands import CHECKPOINTS, placeholders
from retrainer.core.workspace.protocols import Jobs

MAX_FAILURES = 3
# How often a local pipeline starts a step again that was interrupted.
MAX_RESTARTS = 3
FIRST_SWEEP = "this is the first sweep"
FLOW_RUN_TAG = "retrainer.flow_run"
CONDITIONS_TAG = "retrainer.conditions"
CHECKPOINTS_TAG = "retrainer.checkpoints"
_INTERRUPTIONS = ("lost", "disk_full")
# A budget that leaves a job less than this would only pay for a failure.
SHORTEST_SHARE = 60


@dataclass(frozen=True)
class Attempt:
    """What to do about some work, and with which of its attempts."""

    action: Literal["create", "attach", "reuse", "refuse"]
    number: int
    why: str = ""


def next_attempt(history: Sequence[Job], conditions: str, run: Run) -> Attempt:
    """`history` is the work's attempts so far, in order."""
    if not history:
        return Attempt("create", 1)
    last, attempt = history[-1], len(history)
    usable = [
        n
        for n, job in enumerate(history, 1)
        if job.status == "completed" and not (job.expired or job.needs_more_time)
    ]
    if run.force and not any(job.tags.get(FLOW_RUN_TAG) == run.id for job in history):
        return Attempt("create", attempt + 1, "it was forced")
    if not last.finished:
        return Attempt("attach", attempt)
    if last.status == "completed":
        if last.expired:
            return Attempt(
                "create", attempt + 1, f"gc removed the outputs of attempt {attempt}, or they are damaged"
            )
        if last.needs_more_time:
            return Attempt(
                "create", attempt + 1, f"the sweep has more time than attempt {attempt}, which ran out of it"
            )
        return Attempt("reuse", attempt)
    if usable and not run.force:
        # A forced attempt came to nothing, and the result before it still stands.
        return Attempt("reuse", usable[-1])
    unseen = run.resumed_from and last.ended and last.ended > run.resumed_from
    if unseen and not (last.failure and last.failure.kind == "lost"):
        # It ended while this run was away. Had the run been there, that would have been its end too.
        return Attempt("attach", attempt)
    if last.status == "cancelled":
        return Attempt("create", attempt + 1, f"attempt {attempt} was cancelled")
    failures = 0
    for job in history:
        if job.status == "completed":
            failures = 0
        elif job.failure and job.failure.kind in ("error", "timeout"):
            failures += job.tags.get(CONDITIONS_TAG) == conditions
    if failures >= MAX_FAILURES and not (run.force and last.failure and last.failure.kind == "lost"):
        return Attempt("refuse", attempt, f"it has failed {failures} times")
    return Attempt("create", attempt + 1, f"attempt {attempt} failed")


def conditions_of(request: JobRequest) -> str:
    """What may cure a failure without changing the result. A change here resets the count of failures."""
    compute = request.compute.model_dump(include={"name", "max_jobs", "has_gpu", "size", "spot"})
    limits = [request.timeout, request.sweep and request.sweep.timeout]
    return digest([compute, request.fields, *limits, *map(conditions_of, request.step_requests)])


def within_budget(request: JobRequest, spent: Sequence[Job]) -> JobRequest:
    """The request, less the time that this run's earlier attempts at it have used."""
    used = sum((job.ended - job.started).total_seconds() for job in spent if job.started and job.ended)
    if not (request.budgeted and request.timeout and used):
        return request
    if request.sweep or request.graph or request.timeout - used < SHORTEST_SHARE:
        raise JobError(
            f"Job {spent[-1].name} was interrupted, and another attempt could exceed budget.max_node_hours.",
            "Run again to restart it on a new budget.",
        )
    return request.model_copy(update={"timeout": int(request.timeout - used)})


def history_of(jobs: Jobs, request: JobRequest) -> list[Job]:
    history: list[Job] = []
    while job := jobs.get(job_name(request, len(history) + 1)):
        history.append(job.model_copy(update={"needs_more_time": _needs_more_time(jobs, job, request)}))
    return history


def _needs_more_time(jobs: Jobs, job: Job, request: JobRequest) -> bool:
    if job.status != "completed" or (sweep := request.sweep) is None:
        return False
    cut = any(trial.status == "cancelled" and not trial.stopped_at for trial in job.trials)
    unfinished = cut or len(job.trials) < sweep.max_total_trials
    slow = any(trial.failure and trial.failure.kind == "timeout" for trial in job.trials)
    if not (unfinished or slow) or (then := jobs.request(job.name)).sweep is None:
        return False
    ran_out = unfinished and (job.seconds or 0) >= (then.sweep.timeout or math.inf)
    return (ran_out and is_longer(sweep.timeout, then.sweep.timeout)) or (
        slow and is_longer(request.timeout, then.timeout)
    )


def changes_since_last(jobs: Jobs, request: JobRequest) -> tuple[tuple[str, ...], str]:
    """Why the work needs a new job, with the name of the job that those are changes from, if there is one."""
    last = jobs.latest(request.pipeline, request.step, other_than=job_name(request, 0).removesuffix("0"))
    if last is None:
        return (FIRST_SWEEP if request.sweep else "this is the first run",), ""
    before, after = last.code_files, request.code_files
    files = sorted(name for name in before | after if before.get(name) != after.get(name))
    return tuple(differences(last.parts, request.parts, files)), last.name


def cost_warning(history: Sequence[Job], chosen: Attempt, request: JobRequest) -> str | None:
    """What an unfinished attempt may cost beyond what this run's spec says."""
    if not history or (last := history[-1]).finished:
        return None
    stop = f"To stop it: retrainer job cancel {last.name}"
    if chosen.action == "create":
        return f"{last.name} has not ended, and this run will not use it. {stop}"
    if request.timeout and last.tags.get(CONDITIONS_TAG) != conditions_of(request):
        return f"{last.name} keeps the limits that it was started with, whatever this run's budget. {stop}"
    return None


def submit_or_attach(jobs: Jobs, request: JobRequest, run: Run, *, names_changes: bool = False) -> Work:
    """With `names_changes`, a new job is explained by what has changed since the last of its kind."""
    history = history_of(jobs, request)
    conditions = conditions_of(request)
    chosen = next_attempt(history, conditions, run)
    name = job_name(request, chosen.number)
    if chosen.action == "refuse":
        failure, kind = history[-1].failure, "job" if request.is_job_file else f"{request.step} job"
        raise JobError(
            f"No {kind} was started: {chosen.why} with the same data, code and inputs. "
            f"The last time, {failure.message if failure else 'it failed'}.",
            f"See `retrainer job logs {name}`. Fix the cause, or try again with --force.",
        )
    if history and history[-1].failure and history[-1].failure.kind == "lost" and not request.graph:
        # Its processes may have outlived whatever was watching them. A pipeline's steps are taken over.
        jobs.cancel(history[-1].name)
    if note := cost_warning(history, chosen, request):
        emit(Note(note))
    why, compared_with = tuple[str, ...](), ""
    if chosen.action == "create":
        # When this run retries its own job, the reason is still the one that it began with.
        others = [job for job in history if job.tags.get(FLOW_RUN_TAG) != run.id]
        # A cancel explains nothing: the reason is still the one that the cancelled job had.
        was_cancelled = others and others[-1].status == "cancelled" and not run.force
        said = "" if was_cancelled else next_attempt(others, conditions, run).why
        if said:
            why = (said,)
        elif names_changes:
            why, compared_with = changes_since_last(jobs, request)
        tags = request.tags | {FLOW_RUN_TAG: run.id, CONDITIONS_TAG: conditions}
        own = [job for job in history if job not in others]
        allowed = within_budget(request, own).model_copy(update={"tags": tags})
        # A forced run starts from nothing, but its own retries carry on.
        placed = next_attempt_request(allowed, name, own if run.force else history)
        if placed.compute != request.compute:
            emit(Note(f"Preempted too often, so {name} runs on dedicated compute: {placed.compute.name}."))
        job = create_job(jobs, name, placed)
    else:
        job = history[chosen.number - 1]
    if job is None:
        raise TransientError(f"Job {name} was created but cannot be found.", "Run this again.")
    reused = job.tags.get(FLOW_RUN_TAG) != run.id
    return Work(request=request, job=job, reused=reused, why=why, compared_with=compared_with)


def create_job(jobs: Jobs, name: str, request: JobRequest) -> Job | None:
    try:
        try:
            jobs.create(name, request)
        except Exception:
            # The job may exist although its creation reported an error.
            if jobs.get(name) is None:
                raise
        return jobs.get(name)
    except KeyboardInterrupt:
        # As while waiting, Ctrl-C means that the job is not wanted. A request in flight may still land.
        for pause in (0, 1, 2):
            time.sleep(pause)
            if jobs.get(name):
                jobs.cancel(name)
                break
        raise


def keeps_checkpoints(request: JobRequest) -> bool:
    return not request.is_job_file and CHECKPOINTS in placeholders(request.command)


def is_longer(timeout: float | None, earlier: float | None) -> bool:
    return (timeout or math.inf) > (earlier or math.inf)


def next_attempt_request(request: JobRequest, name: str, history: Sequence[Job]) -> JobRequest:
    """The request as attempt `name` runs it. `history` holds the attempts that it may follow on from."""
    unfinished = list(
        takewhile(lambda job: job.status != "completed" or job.needs_more_time, reversed(history))
    )
    if keeps_checkpoints(request):
        folder = unfinished[0].tags.get(CHECKPOINTS_TAG, name) if unfinished else name
        request = request.model_copy(
            update={"checkpoints": folder, "tags": request.tags | {CHECKPOINTS_TAG: folder}}
        )
    if request.sweep:
        # One that failed by itself had no trial worth keeping.
        cut_off = takewhile(lambda job: not job.failure or job.failure.kind in _INTERRUPTIONS, unfinished)
        request = request.model_copy(update={"follows": tuple(job.name for job in cut_off)})
    compute = request.compute
    preemptions = sum(job.failure is not None and job.failure.kind == "lost" for job in unfinished)
    if compute.fallback is None or preemptions < compute.fallback_after:
        return request
    tags = request.tags | {FALLBACK_TAG: f"after {preemptions} preemptions"}
    return _on_fallback(request).with_each_step(_on_fallback).model_copy(update={"tags": tags})


def _on_fallback(request: JobRequest) -> JobRequest:
    queue = {key: value for key, value in request.fields.get("queue_settings", {}).items() if value != "spot"}
    compute = request.compute.fallback or request.compute
    return request.model_copy(
        update={"compute": compute, "fields": request.fields | {"queue_settings": queue}}
    )
