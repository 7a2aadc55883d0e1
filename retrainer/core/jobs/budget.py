"""How long each job may run, and so the most that a run can cost. A pure function of the spec."""

import math
from dataclasses import dataclass

from retrainer.core.errors import UsageError
from retrainer.core.jobs.attempts import SHORTEST_SHARE
from retrainer.core.jobs.table import kinds_of_a_run, saves_model
from retrainer.core.records import Dataset, JobRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.backends import BACKENDS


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
    return request.model_copy(update=changes)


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
    nodes = spec.train.resources.instance_count if saves_model(kind) else 1
    if kind != "sweep" or spec.sweep is None:
        return nodes * (limits.job or math.inf)
    trials = spec.sweep.trials
    at_once = min(trials, spec.sweep.limits.max_concurrent_trials)
    return nodes * min(trials * (limits.trial or math.inf), at_once * (limits.sweep or math.inf))


def _with_default(spec: Spec, default: float | None) -> Limits:
    backend = BACKENDS[spec.workspace]

    def sent(seconds: float | None) -> float | None:
        if not (seconds and backend.timeout_range):
            return seconds
        return min(max(math.ceil(seconds), backend.timeout_range[0]), backend.timeout_range[1])

    own = spec.train.limits
    queue = own.queue_timeout or backend.queue_timeout
    trial = sweep = None
    if spec.sweep:
        sweep = spec.sweep.limits.timeout
        trial = sent(
            spec.sweep.limits.trial_timeout or own.timeout or (sweep if default else None) or default
        )
        if backend.sweep_counts_queue and trial and queue and not sweep:
            # Its trials may run one by one.
            sweep = queue + spec.sweep.trials * (trial + 600)
    return Limits(job=sent(own.timeout or default), trial=trial, sweep=sent(sweep), queue=queue)
