"""The flow behind a deployment. Its parameters are the run form, and its spec is not among them."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

import httpx
from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.states import Crashed, Failed

from retrainer.core.base.events import listening, steps_of_a_run
from retrainer.core.errors import RetrainerError, TransientError, UsageError, explained
from retrainer.core.records.results import RunResult
from retrainer.core.report.notifications import RETRAINING
from retrainer.core.report.runs import record_refusal
from retrainer.core.spec import Spec
from retrainer.core.spec.form import spec_from_form
from retrainer.core.spec.loading import load_notify
from retrainer.flows.final_state import final_state
from retrainer.flows.missed_runs import is_superseded, skipped_state
from retrainer.flows.progress_bar import showing_progress
from retrainer.flows.retraining import lifecycle
from retrainer.tasks.runtime.data_arrival import settled_files_for
from retrainer.tasks.runtime.resume_flow_run import resumption_of
from retrainer.tasks.runtime.run_guard import notify_on_failure
from retrainer.tasks.runtime.step import flow_run_url, log_to_prefect

R = TypeVar("R")

SPEC_VARIABLE = "RETRAINER_SPEC"
NAME_VARIABLE = "RETRAINER_NAME"
WORKSPACE_VARIABLE = "RETRAINER_WORKSPACE"
# A transient error outlasted a task's retries. Like any crash, it is resumed.
INTERRUPTED = "Interrupted"


@flow(name="retrain", persist_result=False)
def retrain_unattended(
    data_path: str = "",
    skip_sweep: bool = False,
    force: bool = False,
    overrides: list[str] = [],  # noqa: B006 - None would turn the form's list into two tabs
    accept_rows: str = "",
    your_name: str = "",
    reason: str = "",
) -> RunResult:
    """Retrain the model, and register it if it passes the gate.

    Args:
        data_path: Train on this file, folder or azureml: path. Leave it empty for the spec's own data.
        skip_sweep: Train once with the spec's inputs, and search no others.
        force: Start new jobs even if nothing has changed.
        overrides: Changes for this run, one key=value each, such as train.inputs.max_depth=5.
        accept_rows: Accept the new rows that a check stopped. Paste the check job's name from its message.
        your_name: With accept_rows: who accepts them, for the record.
        reason: With accept_rows: why, for the record.
    """

    def work(run: FlowRun) -> RunResult:
        spec = served_spec(data_path, skip_sweep, overrides)
        with notify_on_failure(spec.name, spec.notify), listening(log_to_prefect):
            # A run that keeps its data has no need to wait for files to settle.
            settled = None if resumption_of(run, spec).data else settled_files_for(run, spec)
        with showing_progress(len(steps_of_a_run(deploys=bool(spec.deploy.kinds)))):
            by = who_started(run, your_name) or "someone on the run form"
            return final_state(lifecycle(spec, force, settled, accept_rows, by, reason))

    return unattended(work)


def unattended(work: Callable[[FlowRun], R]) -> R:
    """Skips a run that was missed, and ends one that may succeed later in a state that is resumed."""
    run = _this_run()
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        if is_superseded(client, run):
            return cast(R, skipped_state())
    try:
        with explained():
            return work(run)
    except httpx.HTTPError as error:
        message = f"The Prefect server failed during the run ({type(error).__name__})."
        return cast(R, Crashed(name=INTERRUPTED, message=message, data=error))
    except RetrainerError as error:
        get_run_logger().error("%s", error, exc_info=error)
        if isinstance(error, TransientError):
            return cast(R, Crashed(name=INTERRUPTED, message=error.summary, data=error))
        return cast(R, Failed(message=error.summary, data=error))


def who_started(run: FlowRun, typed: str) -> str:
    """Only Prefect Cloud knows that by itself."""
    known = run.created_by.display_value if run.created_by and run.created_by.type == "USER" else None
    return known or typed.strip()


def _this_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    return context.flow_run


def served_spec(
    data_path: str = "", skip_sweep: bool = False, overrides: Sequence[str] = (), doing: str = RETRAINING
) -> Spec:
    if SPEC_VARIABLE not in os.environ:
        raise UsageError(f"{SPEC_VARIABLE} is not set.", "Deploy this flow with `retrainer serve`.")
    file = Path(os.environ[SPEC_VARIABLE])
    with notify_on_failure(name := os.environ.get(NAME_VARIABLE, file.stem), load_notify(file), doing):
        try:
            return spec_from_form(file, os.environ.get(WORKSPACE_VARIABLE), data_path, skip_sweep, overrides)
        except UsageError as error:
            if doing == RETRAINING and not (data_path or skip_sweep or overrides):
                record_refusal(file, name, error.cause, flow_run_url() or "")
            raise
