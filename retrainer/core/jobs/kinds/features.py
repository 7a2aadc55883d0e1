"""The job that tries the spec's feature function or prepare steps, before any training is paid for."""

from retrainer.core.errors import UsageError
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds import train
from retrainer.core.jobs.kinds.pipeline import trial_request
from retrainer.core.jobs.kinds.train import FEATURES_SETTING
from retrainer.core.jobs.requests import is_due, program_request
from retrainer.core.records import JobRequest, Work
from retrainer.core.workspace.protocols import summary_of_job

_SAME = ("data", "preparation", "features", "python", "packages.", "variables.")


def request(context: RunContext) -> JobRequest | None:
    """It runs where the training would, and for a function only before a first attempt at that."""
    if (training := train.request(context)).graph:
        return trial_request(context.spec, training)
    if not is_due(context, training):
        return None
    told = (FEATURES_SETTING, "target", "key")
    return program_request(
        context.spec,
        "features",
        "features_job",
        parts={key: value for key, value in training.parts.items() if key.startswith(_SAME)},
        assets={part: context.data.asset(part) for part in ("train", "holdout", "schema")},
        settings={name: value for name, value in training.settings.items() if name in told},
        code=training.code,
        environment=training.environment,
        variables=training.environment_variables,
        compute=training.compute,
    )


def accept(context: RunContext, work: Work) -> None:
    """Raises UsageError if they fail, change the rows, or make one row depend on others."""
    if refused := summary_of_job(context.workspace.jobs, work.job.name).get("refused"):
        cause, remedy = refused
        raise UsageError(cause, f"Nothing was trained. {remedy}")
