"""Why a sweep has no winner, and warnings about one that is valid but will not do what was meant."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from retrainer.core.base.events import Note, emit
from retrainer.core.code.snapshot import python_text
from retrainer.core.errors import RetrainerError
from retrainer.core.jobs.sweeps.early_termination import first_interval
from retrainer.core.records import (
    Failure,
    JobRequest,
    SweepRequest,
    Trial,
)
from retrainer.core.records.formatting import counted
from retrainer.core.records.jobs import winner
from retrainer.core.spec.commands import placeholders
from retrainer.core.workspace.protocols import Jobs
from retrainer.programs.common.errors import listed, suggest
from retrainer.programs.metrics.table import GOALS


def sweep_warnings(sweep: SweepRequest) -> list[str]:
    found = []
    if GOALS.get(sweep.metric, sweep.goal) != sweep.goal:
        found.append(f"The sweep will {sweep.goal} {sweep.metric}, which picks the worst trial.")
    for name, space in sweep.search_space.items():
        low, high = space.min_value or 0, space.max_value or 0
        # As logarithms, bounds above 0 that span orders of magnitude are hardly ever meant.
        if space.type.endswith("loguniform") and low > 0 and (high <= 1 or high >= 100 * low):
            found.append(
                f"{space.type} takes natural logarithms, so {name} is drawn from {math.exp(low):.3g} to "
                f"{math.exp(high):.3g}. For {low:g} to {high:g}, "
                f"write {math.log(low):.3g} and {math.log(high):.3g}."
            )
    return found


def unreached_warnings(names: Iterable[str], command: str, code: Path | None, prefix: str) -> list[str]:
    """For each name that the command does not take as `search_space.NAME`. `prefix` is for the remedy."""
    used, found = placeholders(command), []
    for name in (each for each in names if f"search_space.{each}" not in used):
        # Each trial also gets its values in variables.
        if re.search(rf"AZUREML_SWEEP_(?:{re.escape(name)}\b|\W)", f"{command} {python_text(code)}"):
            continue
        fixed = (
            f"reads ${{{{inputs.{name}}}}}, which is fixed" if f"inputs.{name}" in used else "never passes it"
        )
        found.append(
            f"The sweep searches {name}, but the command {fixed}, so it makes no difference to any trial. "
            f"Write ${{{{{prefix}.{name}}}}} in the command."
        )
    return found


def warn_of_idle_policy(jobs: Jobs, request: JobRequest, name: str, run_id: str | None) -> None:
    """`name` is a job or a trial that ran the sweep's command to its end."""
    if request.sweep and request.sweep.policy and run_id:
        # Only a warning depends on it.
        with suppress(RetrainerError):
            reports = len(jobs.reports(run_id, request.sweep.metric))
            # Outside a sweep, an iterative trainer reports only its default metric as it goes.
            if not (request.bundled and reports == 1) and (text := idle_policy(request.sweep, name, reports)):
                emit(Note(text))


def idle_policy(sweep: SweepRequest, who: str, reports: int) -> str | None:
    """`who` ran to its end, and logged the primary metric `reports` times."""
    if sweep.policy is None or not 0 < reports <= (first := first_interval(sweep.policy)):
        return None
    return (
        f"The {sweep.policy.type} policy cannot act: {who} logs {sweep.metric} "
        f"{'only once' if reports == 1 else counted(reports, 'time')}, and a trial is first judged at report "
        f"{first}. It saves time only where the metric is logged as training goes on."
    )


def sweep_failure(trials: Sequence[Trial], sweep: SweepRequest, *, timed_out: bool) -> Failure | None:
    """Why a sweep that has ended has no winner, if it has none."""
    failures = [trial.failure for trial in trials if trial.failure]
    if winner(trials, sweep):
        return None
    logged = dict.fromkeys(name for trial in trials for name in trial.logged)
    if logged and all(trial.logged for trial in trials if trial.status == "completed"):
        hint = suggest(sweep.metric, logged, "metrics") if is_misspelt(sweep.metric, logged) else ""
        message = f"it ranks trials by {sweep.metric!r}, but they logged only {listed(logged, 20)}. {hint}"
        return Failure(kind="error", message=message.rstrip(". "))
    if len(failures) == len(trials) > 0:
        # A preempted trial is the cause only if no trial failed by itself.
        first = min(failures, key=lambda failure: failure.kind == "lost")
        which = "the first" if first is failures[0] else "the first that kept its node"
        return first.model_copy(update={"message": f"every trial failed. In {which}, {first.message}"})
    if timed_out:
        return Failure(kind="timeout", message=f"no trial finished within its timeout of {sweep.timeout:g} s")
    wanted = f"reported a finite {sweep.metric}"
    wanted = f"both {wanted} and saved a model" if sweep.needs_model else wanted
    return Failure(kind="error", message=f"no trial {wanted}")


def is_misspelt(metric: str, logged: Iterable[str]) -> bool:
    return bool(get_close_matches(metric.lower(), [name.lower() for name in logged], n=1, cutoff=0.85))
