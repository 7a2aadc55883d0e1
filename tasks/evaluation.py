"""Step: compare the challenger with the champion on the holdout."""

from retrainer.core.evaluation.evaluate import evaluate_challenger
from retrainer.core.formatting import describe_scores
from retrainer.core.records import Connection, Dataset, Judgement, Work
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step, this_run


@step("gate", lambda judgement: describe_scores(judgement.verdict))
def gate(
    connection: Connection,
    spec: Spec,
    data: Dataset,
    training: Work,
    sweep: Work | None = None,
    force: bool = False,
) -> Judgement:
    return evaluate_challenger(workspace_of(connection), spec, data, training, sweep, this_run(force=force))
