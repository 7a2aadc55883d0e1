"""How an outcome shows in Prefect."""

from typing import cast

from prefect.states import Completed, Failed

from retrainer.core.records.results import IncomparableError, RunResult
from retrainer.core.report.tables import headline


def final_state(result: RunResult) -> RunResult:
    """Turning a challenger down is no failure, so it is a completed state with a name of its own.

    Being unable to judge it is one. Prefect takes a returned state for the run's own, and hands its data to
    the caller, or raises it.
    """
    if result.outcome == "incomparable":
        remedy = (
            f"The champion stays. To register the challenger anyway: retrainer model promote {result.source}"
        )
        error = IncomparableError(" ".join([result.reason, *result.notices]), remedy)
        error.result = result
        return cast(RunResult, Failed(name="Incomparable", message=error.summary, data=error))
    name = (
        "Completed"
        if result.outcome in ("promoted", "unchanged")
        else result.outcome.title().replace("_", "")
    )
    said = f"{headline(result.model.name, result)} " if result.outcome == "promoted" and result.model else ""
    return cast(RunResult, Completed(name=name, message=said + result.reason, data=result))
