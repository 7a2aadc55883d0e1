"""The lifecycle."""

from pathlib import Path

from prefect import flow

from retrainer.core.data.pinned_files import SettledFiles, held_still
from retrainer.core.errors import explained
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec, load_spec
from retrainer.core.system.secret_env import withholding
from retrainer.core.system.state_dir import connection_for
from retrainer.flows.failure_notifications import notify_on_failure, told
from retrainer.flows.final_state import final_state
from retrainer.flows.flush_task_runs import flush_task_runs
from retrainer.tasks import (
    build_environment,
    connect,
    deploy,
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
        return final_state(lifecycle(load_spec(spec, overrides or (), workspace), force))


def lifecycle(spec: Spec, force: bool, cut: SettledFiles | None = None) -> RunResult:
    with (
        notify_on_failure(spec.name, spec.notify),
        flush_task_runs(),
        workspace_of(connection_for(spec)).in_use(),
        held_still(spec, cut),
        withholding(spec.notify.variable),
    ):
        connection = connect(spec)
        data = register_data(connection, spec, force)
        environment = build_environment(connection, spec)
        compute = ensure_compute(connection, spec)
        training = submit_training(connection, spec, data, environment, compute, force)
        sweep = run_sweep(connection, spec, data, training, force)
        judgement = gate(connection, spec, data, training, sweep, force)
        result = told(spec, register_model(connection, spec, judgement))
        if spec.deploy.kinds and result.model:
            return result.model_copy(update={"deployed": deploy(connection, spec)})
        return result
