"""Step: search the inputs, once the training job has shown that the command works."""

from retrainer.core import lifecycle
from retrainer.core.formatting import describe_work
from retrainer.core.records import Connection, Dataset, Work
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.RUN_SWEEP, lambda work: describe_work(work) if work else "the spec has no sweep")
def run_sweep(
    connection: Connection, spec: Spec, data: Dataset, training: Work, force: bool = False
) -> Work | None:
    """Run the spec's sweep and wait for it. A sweep that has done this work is used if one exists.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: The result of `register_data`.
        training: The result of `submit_training`, whose command each trial repeats.
        force: Start a new job even if one has done this work.

    Returns:
        The completed sweep, with its trials in `job.trials`, and for `sweep: auto` its `ensemble`. None if
        the spec has no sweep.

    Raises:
        JobError: The sweep was cancelled, or no trial both reported its metric and saved a model.
    """
    if spec.sweep is None:
        return None
    with open_run(connection, spec, force) as (workspace, run):
        return lifecycle.sweep(workspace, spec, data, training, run)
