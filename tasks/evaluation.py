"""Step: compare the challenger with the champion on the holdout."""

from retrainer.core.evaluation.evaluate import evaluate_challenger
from retrainer.core.formatting import describe_scores
from retrainer.core.records import Connection, Dataset, Judgement, Work
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.step import step


@step(LifecycleStep.GATE, lambda judgement: describe_scores(judgement.verdict))
def gate(
    connection: Connection,
    spec: Spec,
    data: Dataset,
    training: Work,
    sweep: Work | None = None,
    force: bool = False,
) -> Judgement:
    """Pick the challenger, score it and the champion on the holdout, and decide. Nothing is registered.

    If the rows are split by time, a challenger that wins is fitted again on all of them, in one more job.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: The result of `register_data`.
        training: The result of `submit_training`.
        sweep: The result of `run_sweep`.
        force: Start new scoring jobs even if some have done this work.

    Returns:
        The verdict, with all that `register_model` needs to act on it.

    Raises:
        JobError: The challenger could not score the holdout, or its refit failed.
    """
    with open_run(connection, spec, force) as (workspace, run):
        return evaluate_challenger(workspace, spec, data, training, sweep, run)
