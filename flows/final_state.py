"""How an outcome shows in Prefect."""

from typing import cast

from prefect.states import Completed

from retrainer.core.result import RunResult


def final_state(result: RunResult) -> RunResult:
    """Turning a challenger down is no failure, so it is a completed state with a name of its own.

    Prefect takes a returned state for the run's own, and hands its data to the caller.
    """
    name = "Completed" if result.outcome in ("promoted", "unchanged") else result.outcome.capitalize()
    return cast(RunResult, Completed(name=name, message=result.reason, data=result))
