"""Step: run the training job, or attach to the one that exists."""

from retrainer.core.evaluation.challenger import require_metric, require_model
from retrainer.core.formatting import describe_work
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import sweep_for, training_request
from retrainer.core.records import Compute, Connection, Dataset, Environment, Work
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step, this_run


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
    work = wait_for_job(workspace.jobs, submit_or_attach(workspace.jobs, request, this_run(force=force)))
    if spec.sweep:
        require_metric(work.job, sweep_for(spec.sweep, data).metric)
    require_model(work.job)
    return work
