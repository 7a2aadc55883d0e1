"""Warnings about a sweep that is valid, but will not do what was meant."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from retrainer.core.errors import RetrainerError
from retrainer.core.events import Note, emit
from retrainer.core.formatting import counted
from retrainer.core.jobs.code_snapshot import python_text
from retrainer.core.jobs.placeholders import placeholders
from retrainer.core.records import JobRequest, SweepRequest
from retrainer.core.sweeps.early_termination import first_interval
from retrainer.core.workspace import Jobs
from retrainer.training.catalog.metrics import GOALS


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
