"""How long each job may run, and so the most that a run can cost. A pure function of the spec."""

import math
from dataclasses import dataclass, replace

from retrainer.core.errors import UsageError
from retrainer.core.jobs.attempts import SHORTEST_SHARE
from retrainer.core.jobs.table import kinds_of_a_run, saves_model
from retrainer.core.records import Dataset, JobRequest
from retrainer.core.records.jobs import COLLECTING_STEP, STEP_TAG
from retrainer.core.spec import Spec
from retrainer.core.spec.backends import BACKENDS
from retrainer.core.spec.job_files.schema import JobFile
from retrainer.core.spec.sections.sweep import Sweep


@dataclass(frozen=True)
class Limits:
    """Seconds. `job` is for each job that is not a sweep."""

    job: float | None
    trial: float | None
    sweep: float | None
    queue: float | None


def limits_for(spec: Spec) -> Limits:
    """The spec's own limits. Jobs with none share the rest of the budget, or get the backend's default."""
    longest = BACKENDS[spec.workspace].job_timeout
    budget = spec.budget.max_node_hours
    if budget is None:
        return _with_default(spec, longest)

    def fits(share: int) -> bool:
        return worst_case(spec, _with_default(spec, share)) <= budget

    low, high = SHORTEST_SHARE, longest or max(SHORTEST_SHARE, math.ceil(budget * 3600))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(middle) else (low, middle - 1)
    return _with_default(spec, low)


def with_limits(request: JobRequest, spec: Spec) -> JobRequest:
    """No limit is in a fingerprint, so the job's name stays the same."""
    limits = limits_for(spec)
    changes = {
        "timeout": limits.trial if request.sweep else limits.job,
        "sweep": request.sweep and request.sweep.model_copy(update={"timeout": limits.sweep}),
        "queue_timeout": limits.queue,
        "budgeted": spec.budget.max_node_hours is not None,
    }

    def limited(step: JobRequest) -> JobRequest:
        own = step_limits(spec, limits, step.tags[STEP_TAG])
        sweep = step.sweep and step.sweep.model_copy(update={"timeout": own.sweep or step.sweep.timeout})
        return step.model_copy(update={"timeout": own.job, "sweep": sweep, "budgeted": changes["budgeted"]})

    return request.model_copy(update=changes).with_each_step(limited)


def step_limits(spec: Spec, limits: Limits, name: str) -> Limits:
    """A pipeline's step keeps the limits in its file. One that has none gets a job's."""
    job = _step(spec, name)
    each = _sent(spec, job.timeout if job else None) or limits.job
    if job is None or job.sweep is None:
        return replace(limits, job=each)
    whole = job.sweep.limits.timeout or _sweep_timeout(spec, job.sweep, each, limits.queue)
    return Limits(job=each, trial=each, sweep=_sent(spec, whole), queue=limits.queue)


def steps_of(spec: Spec, kind: str) -> list[str]:
    """Those that a job of this kind runs. Empty unless it is a pipeline."""
    if spec.pipeline is None or not saves_model(kind):
        return []
    return [*spec.pipeline.graph.steps, *([] if BACKENDS[spec.workspace].embedded else [COLLECTING_STEP])]


def step_seconds(spec: Spec, limits: Limits, name: str) -> float:
    """In node-seconds. Nothing limits a step that only Azure understands."""
    if (job := _step(spec, name)) is None:
        return (limits.job if name == COLLECTING_STEP else None) or math.inf
    return job.machines.instance_count * _seconds(job.sweep, step_limits(spec, limits, name))


def _step(spec: Spec, name: str) -> JobFile | None:
    step = spec.pipeline.graph.steps.get(name) if spec.pipeline else None
    return step.file.job if step else None


def check_budget(spec: Spec, data: Dataset | None = None) -> None:
    """Without `data`, a refit counts only if the spec names a time."""
    timed = bool(data.preparation.rule.time if data else spec.split.time)
    budget, worst = spec.budget.max_node_hours, worst_case(spec, limits_for(spec), timed=timed)
    if budget is not None and worst > budget:
        raise UsageError(
            f"This run could use {worst:.4g} node-hours, and budget.max_node_hours is {budget:g}.",
            "Nothing was started. Lower train.limits.timeout or sweep.limits, or raise the budget.",
        )


def batch_seconds(spec: Spec) -> float:
    """How long a batch job may run on its one node. A run that scores has the whole budget to itself."""
    assert spec.deploy.batch is not None
    return min(spec.deploy.batch.timeout, 3600 * (spec.budget.max_node_hours or math.inf))


def check_batch_budget(spec: Spec) -> None:
    if (budget := spec.budget.max_node_hours) is not None and budget * 3600 < SHORTEST_SHARE:
        raise UsageError(
            f"budget.max_node_hours is {budget:g}, which leaves a batch job less than {SHORTEST_SHARE} s.",
            "Nothing was started. Raise the budget.",
        )


def worst_case(spec: Spec, limits: Limits, *, timed: bool = True) -> float:
    """The node-hours of a run that reuses nothing. Infinite if a job has no limit."""
    return sum(node_seconds(spec, limits, kind.name) for kind in kinds_of_a_run(spec, timed=timed)) / 3600


def node_seconds(spec: Spec, limits: Limits, kind: str) -> float:
    if steps := steps_of(spec, kind):
        return sum(step_seconds(spec, limits, name) for name in steps)
    nodes = spec.train.resources.instance_count if saves_model(kind) else 1
    return nodes * _seconds(spec.sweep if kind == "sweep" else None, limits)


def _seconds(sweep: Sweep | None, limits: Limits) -> float:
    if sweep is None:
        return limits.job or math.inf
    at_once = min(sweep.trials, sweep.limits.max_concurrent_trials)
    return min(sweep.trials * (limits.trial or math.inf), at_once * (limits.sweep or math.inf))


def _with_default(spec: Spec, default: float | None) -> Limits:
    own = spec.train.limits
    queue = own.queue_timeout or BACKENDS[spec.workspace].queue_timeout
    trial = sweep = None
    if spec.sweep:
        sweep = spec.sweep.limits.timeout
        asked = spec.sweep.limits.trial_timeout or own.timeout or (sweep if default else None) or default
        trial = _sent(spec, asked)
        sweep = sweep or _sweep_timeout(spec, spec.sweep, trial, queue)
    return Limits(job=_sent(spec, own.timeout or default), trial=trial, sweep=_sent(spec, sweep), queue=queue)


def _sweep_timeout(spec: Spec, sweep: Sweep, trial: float | None, queue: float | None) -> float | None:
    """For one that sets none, where it needs one. Its trials may run one by one."""
    needs_one = BACKENDS[spec.workspace].sweep_counts_queue
    return queue + sweep.trials * (trial + 600) if needs_one and trial and queue else None


def _sent(spec: Spec, seconds: float | None) -> float | None:
    if not (seconds and (allowed := BACKENDS[spec.workspace].timeout_range)):
        return seconds
    return min(max(math.ceil(seconds), allowed[0]), allowed[1])
