"""The lifecycle."""

from pathlib import Path

from prefect import flow

from retrainer.core.data.pinned_files import SettledFiles
from retrainer.core.errors import explained
from retrainer.core.lifecycle.preflight import suited_to
from retrainer.core.records.results import RunResult
from retrainer.core.report.runs import recording_refusal
from retrainer.core.spec import Spec, load_spec
from retrainer.flows.final_state import final_state
from retrainer.tasks import (
    build_environment,
    connect,
    deploy,
    ensure_compute,
    gate,
    guard_run,
    register_data,
    register_model,
    run_sweep,
    submit_training,
)


@flow(name="retrain", persist_result=False)
def retrain(
    spec: str | Path = "retrainer.yaml",
    overrides: list[str] | None = None,
    force: bool = False,
    workspace: str | None = None,
    accept_rows: str = "",
    by: str = "",
    reason: str = "",
) -> RunResult:
    """Retrain a model, and register it if it passes the gate.

    Args:
        spec: The spec file.
        overrides: Changes to the spec, each written as key=value.
        force: Start new jobs even if nothing has changed.
        workspace: Use this workspace in place of the spec's.
        accept_rows: Accept the new rows that a check stopped. Give the name of that check job.
        by: Who accepts them. The default is the name of this process's user.
        reason: Why, for the record.

    Returns:
        The outcome, with the keys of `retrainer run --json` as attributes.

    Raises:
        RetrainerError: The spec or the data is wrong, or a job or a service failed.
    """
    with explained():
        with recording_refusal(Path(spec), bool(overrides)):
            loaded = load_spec(spec, overrides or (), workspace)
        return final_state(lifecycle(loaded, force, None, accept_rows, by, reason))


def lifecycle(
    spec: Spec,
    force: bool,
    settled: SettledFiles | None = None,
    accept_rows: str = "",
    by: str = "",
    reason: str = "",
) -> RunResult:
    """One run, step by step. `settled` holds the data files that `serve` saw settle."""
    with guard_run(spec):
        connection = connect(spec, settled)
        data = register_data(connection, spec, force, settled, accept_rows, by, reason)
        spec = suited_to(spec, data)
        environment = build_environment(connection, spec)
        compute = ensure_compute(connection, spec)
        training = submit_training(connection, spec, data, environment, compute, force)
        sweep = run_sweep(connection, spec, data, training, force)
        judgement = gate(connection, spec, data, training, sweep, force)
        result = register_model(connection, spec, judgement)
        if spec.deploy.kinds and result.model:
            return result.model_copy(update={"deployed": deploy(connection, spec)})
        return result
