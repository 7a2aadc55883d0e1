"""Step: run the training job, or attach to the one that exists."""

from retrainer.core.attempts import submit
from retrainer.core.challenger import require_metric, require_model
from retrainer.core.code import code_for
from retrainer.core.records import Compute, Connection, Dataset, Environment, Work
from retrainer.core.requests import sweep_for, training_request
from retrainer.core.spec import Spec
from retrainer.core.waiting import wait
from retrainer.core.wording import describe_work
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.step import step, this_run


@step("submit training", describe_work)
def submit_training(
    connection: Connection,
    spec: Spec,
    data: Dataset,
    environment: Environment,
    compute: Compute,
    force: bool = False,
) -> Work:
    workspace = workspace_of(connection)
    code = code_for(spec)
    request = training_request(spec, data, code, environment, compute)
    workspace.resources.ensure_code(code)
    work = wait(workspace.jobs, submit(workspace.jobs, request, this_run(force=force)))
    if spec.sweep:
        require_metric(work.job, sweep_for(spec.sweep, data).metric)
    require_model(work.job)
    return work
