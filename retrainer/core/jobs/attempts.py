"""Never pay twice: decides whether work needs a new job, and submits it if so."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from retrainer.core.errors import JobError, TransientError
from retrainer.core.events import Note, emit
from retrainer.core.jobs.budget import SHORTEST_SHARE
from retrainer.core.jobs.fingerprint import differences, digest, job_name
from retrainer.core.jobs.resume import is_longer, next_attempt_request
from retrainer.core.records import Job, JobRequest, Run, Work
from retrainer.core.workspace import Jobs

MAX_FAILURES = 3
FIRST_SWEEP = "this is the first sweep"
FLOW_RUN_TAG = "retrainer.flow_run"
CONDITIONS_TAG = "retrainer.conditions"


@dataclass(frozen=True)
class Decision:
    action: Literal["create", "attach", "reuse", "refuse"]
    attempt: int
    why: str = ""


def decide(history: Sequence[Job], conditions: str, run: Run) -> Decision:
    """`history` is the work's attempts so far, in order."""
    if not history:
        return Decision("create", 1)
    last, attempt = history[-1], len(history)
    usable = [
        n
        for n, job in enumerate(history, 1)
        if job.status == "completed" and not (job.expired or job.needs_more_time)
    ]
    if run.force and not any(job.tags.get(FLOW_RUN_TAG) == run.id for job in history):
        return Decision("create", attempt + 1, "it was forced")
    if not last.finished:
        return Decision("attach", attempt)
    if last.status == "completed":
        if last.expired:
            return Decision(
                "create", attempt + 1, f"gc removed the outputs of attempt {attempt}, or they are damaged"
            )
        if last.needs_more_time:
            return Decision(
                "create", attempt + 1, f"the sweep has more time than attempt {attempt}, which ran out of it"
            )
        return Decision("reuse", attempt)
    if usable and not run.force:
        # A forced attempt came to nothing, and the result before it still stands.
        return Decision("reuse", usable[-1])
    unseen = run.resumed_from and last.ended and last.ended > run.resumed_from
    if unseen and not (last.failure and last.failure.kind == "lost"):
        # It ended while this run was away. Had the run been there, that would have been its end too.
        return Decision("attach", attempt)
    if last.status == "cancelled":
        return Decision("create", attempt + 1, f"attempt {attempt} was cancelled")
    failures = 0
    for job in history:
        if job.status == "completed":
            failures = 0
        elif job.failure and job.failure.kind in ("error", "timeout"):
            failures += job.tags.get(CONDITIONS_TAG) == conditions
    if failures >= MAX_FAILURES and not (run.force and last.failure and last.failure.kind == "lost"):
        return Decision("refuse", attempt, f"it has failed {failures} times")
    return Decision("create", attempt + 1, f"attempt {attempt} failed")


def conditions_of(request: JobRequest) -> str:
    """What may cure a failure without changing the result. A change here resets the count of failures."""
    compute = request.compute.model_dump(include={"name", "max_jobs", "has_gpu", "size", "spot"})
    return digest([compute, request.fields, request.timeout, request.sweep and request.sweep.timeout])


def within_budget(request: JobRequest, spent: Sequence[Job]) -> JobRequest:
    """The request, less the time that this run's earlier attempts at it have used."""
    used = sum((job.ended - job.started).total_seconds() for job in spent if job.started and job.ended)
    if not (request.budgeted and request.timeout and used):
        return request
    if request.sweep or request.timeout - used < SHORTEST_SHARE:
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


def reasons_for_new_job(jobs: Jobs, request: JobRequest, decision: Decision) -> tuple[str, ...]:
    """Why the work needs a new job."""
    return _reasons(jobs, request, decision.why)[0]


def _reasons(jobs: Jobs, request: JobRequest, why: str) -> tuple[tuple[str, ...], str]:
    """With the name of the job that they are changes from, if they are."""
    if why or request.step in ("score", "check", "refit", "job", "monitor", "features", "ensemble"):
        return (why,) if why else (), ""
    last = jobs.latest(request.pipeline, request.step, other_than=job_name(request, 0).removesuffix("0"))
    if last is None:
        return (FIRST_SWEEP if request.sweep else "this is the first run",), ""
    before, after = last.code_files, request.code_files
    files = sorted(name for name in before | after if before.get(name) != after.get(name))
    return tuple(differences(last.parts, request.parts, files)), last.name


def cost_warning(history: Sequence[Job], decision: Decision, request: JobRequest) -> str | None:
    """What an unfinished attempt may cost beyond what this run's spec says."""
    if not history or (last := history[-1]).finished:
        return None
    stop = f"To stop it: retrainer job cancel {last.name}"
    if decision.action == "create":
        return f"{last.name} has not ended, and this run will not use it. {stop}"
    if request.timeout and last.tags.get(CONDITIONS_TAG) != conditions_of(request):
        return f"{last.name} keeps the limits that it was started with, whatever this run's budget. {stop}"
    return None


def submit_or_attach(jobs: Jobs, request: JobRequest, run: Run) -> Work:
    history = history_of(jobs, request)
    conditions = conditions_of(request)
    decision = decide(history, conditions, run)
    name = job_name(request, decision.attempt)
    if decision.action == "refuse":
        failure, kind = history[-1].failure, "job" if request.step == "job" else f"{request.step} job"
        raise JobError(
            f"No {kind} was started: {decision.why} with the same data, code and inputs. "
            f"The last time, {failure.message if failure else 'it failed'}.",
            f"See `retrainer job logs {name}`. Fix the cause, or try again with --force.",
        )
    if history and history[-1].failure and history[-1].failure.kind == "lost":
        # Its processes may have outlived whatever was watching them.
        jobs.cancel(history[-1].name)
    if note := cost_warning(history, decision, request):
        emit(Note(note))
    why, compared_with = tuple[str, ...](), ""
    if decision.action == "create":
        # When this run retries its own job, the reason is still the one that it began with.
        others = [job for job in history if job.tags.get(FLOW_RUN_TAG) != run.id]
        # A cancel explains nothing: the reason is still the one that the cancelled job had.
        was_cancelled = others and others[-1].status == "cancelled" and not run.force
        said = "" if was_cancelled else decide(others, conditions, run).why
        why, compared_with = _reasons(jobs, request, said)
        tags = request.tags | {FLOW_RUN_TAG: run.id, CONDITIONS_TAG: conditions}
        own = [job for job in history if job not in others]
        allowed = within_budget(request, own).model_copy(update={"tags": tags})
        # A forced run starts from nothing, but its own retries carry on.
        placed = next_attempt_request(allowed, name, own if run.force else history)
        if placed.compute != request.compute:
            emit(Note(f"Preempted too often, so {name} runs on dedicated compute: {placed.compute.name}."))
        job = create_job(jobs, name, placed)
    else:
        job = history[decision.attempt - 1]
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
