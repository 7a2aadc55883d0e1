"""The lifecycle."""

from pathlib import Path

from prefect import flow

from retrainer.core.errors import explained
from retrainer.core.home import connection_for
from retrainer.core.result import RunResult
from retrainer.core.spec import load_spec
from retrainer.flows.outcomes import ending
from retrainer.flows.task_records import keeping_task_records
from retrainer.tasks import (
    build_environment,
    connect,
    ensure_compute,
    gate,
    register_data,
    register_model,
    run_sweep,
    submit_training,
)
from retrainer.tasks.blocks import workspace_of


@flow(name="retrain", persist_result=False)
def retrain(
    spec: str | Path = "retrainer.yaml",
    overrides: list[str] | None = None,
    force: bool = False,
    workspace: str | None = None,
) -> RunResult:
    """Retrain a model, and register it if it beats the champion.

    Args:
        spec: The spec file.
        overrides: Changes to the spec, each written as key=value.
        force: Start new jobs even if nothing has changed.
        workspace: Use this workspace in place of the spec's.
    """
    with explained():
        loaded = load_spec(spec, overrides or (), workspace)
        with keeping_task_records(), workspace_of(connection_for(loaded)).in_use():
            connection = connect(loaded)
            data = register_data(connection, loaded, force)
            environment = build_environment(connection, loaded)
            compute = ensure_compute(connection, loaded)
            training = submit_training(connection, loaded, data, environment, compute, force)
            sweep = run_sweep(connection, loaded, data, training, force)
            judgement = gate(connection, loaded, data, training, sweep, force)
            return ending(register_model(connection, loaded, judgement))
