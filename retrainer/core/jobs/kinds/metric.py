"""The job in which a user's function scores the models' predictions."""

from retrainer.core.base.hashing import digest
from retrainer.core.gate.objective import own_metric
from retrainer.core.jobs.context import NotYetKnownError, RunContext
from retrainer.core.jobs.kinds import score
from retrainer.core.jobs.requests import program_request
from retrainer.core.records import JobRequest
from retrainer.core.workspace.store import keep_options


def metric_request(context: RunContext, options: str) -> JobRequest:
    """It runs where the training did. `options` is JSON with the function and all that it is to score."""
    spec, training = context.spec, context.training.request
    return program_request(
        spec,
        "score",
        "metric_job",
        parts={"function": digest(options), "environment": training.environment.version},
        assets={"options": keep_options(context.workspace.store, spec.name, options)},
        environment=training.environment,
        variables=training.environment_variables,
        compute=training.compute,
    )


def request(context: RunContext) -> None:
    """Only the gate has the predictions that the request holds."""
    version = score.registered_as(context)
    if not (version and version.lineage and version.lineage.function == own_metric(context.spec)):
        raise NotYetKnownError
