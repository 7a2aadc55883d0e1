"""Step: run the training job, or attach to the one that exists."""

from retrainer.core import lifecycle
from retrainer.core.formatting import describe_work
from retrainer.core.records import Compute, Connection, Dataset, Environment, Work
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.SUBMIT_TRAINING, describe_work)
def submit_training(
    connection: Connection,
    spec: Spec,
    data: Dataset,
    environment: Environment,
    compute: Compute,
    force: bool = False,
) -> Work:
    """Run the training job and wait for it. A job with the same data, code and inputs is used if one exists.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: The result of `register_data`.
        environment: The result of `build_environment`.
        compute: The result of `ensure_compute`.
        force: Start a new job even if one has done this work.

    Returns:
        The completed job, with its logged metrics in `job.metrics`.

    Raises:
        JobError: The job failed, was cancelled or saved no model, or has failed three times already.
        UsageError: The job did not log the metric that the spec's sweep needs.
    """
    with open_run(connection, spec, force) as (workspace, run):
        return lifecycle.train(workspace, spec, data, environment, compute, run)
