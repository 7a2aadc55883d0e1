"""What a spec's or a job file's sweep asks a workspace for."""

from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, SweepRequest
from retrainer.core.spec.sections.sweep import Sweep
from retrainer.programs.metrics.table import GOALS, default_metric


def sweep_for(sweep: Sweep, data: Dataset | None) -> SweepRequest:
    """`data` gives the default objective."""
    metric = ranking_metric(sweep, data)
    goal = sweep.objective.goal or GOALS.get(metric)
    if goal is None:
        raise UsageError(
            f"The sweep cannot tell whether more {metric!r} is better.",
            "Set sweep.objective.goal to maximize or minimize.",
        )
    sampling = sweep.sampling_algorithm
    return SweepRequest(
        sampling="sobol" if sampling.rule == "sobol" else sampling.type,
        seed=sampling.seed,
        search_space=sweep.search_space,
        metric=metric,
        goal=goal,
        max_total_trials=sweep.trials,
        max_concurrent_trials=sweep.limits.max_concurrent_trials,
        timeout=sweep.limits.timeout,
        policy=sweep.early_termination,
    )


def ranking_metric(sweep: Sweep, data: Dataset | None) -> str:
    """`data` gives the default."""
    return sweep.objective.primary_metric or (default_metric(data.task, data.classes) if data else "")
