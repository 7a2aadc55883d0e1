"""Trains a version's model again, from the request of the job that made it."""

import uuid

from retrainer.core.errors import UsageError
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.ensemble import with_fixed_weights
from retrainer.core.jobs.kinds.sweep import refitting_request
from retrainer.core.jobs.kinds.train import require_model
from retrainer.core.jobs.running import run_job
from retrainer.core.records import Job, JobRequest, Lineage, Run
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace


def retrain(workspace: Workspace, spec: Spec, model: Lineage) -> Job:
    """With its own data, code, inputs and environment, whatever the spec says now. Registers nothing."""
    request = _request_of(workspace, model)
    changes = {
        # Work of its own, or the next run would take this job's model for a challenger.
        "parts": request.parts | {"again": model.source},
        "environment": workspace.resources.restore_environment(model.environment),
        "checkpoints": "",
        "follows": (),
    }
    restore = workspace.resources.restore_environment
    request = request.with_each_step(lambda e: e.model_copy(update={"environment": restore(e.environment)}))
    context = RunContext(workspace, spec, Run(str(uuid.uuid4()), force=True))
    require_model(job := run_job(context, request.model_copy(update=changes)).job)
    return job


def _request_of(workspace: Workspace, model: Lineage) -> JobRequest:
    jobs = workspace.jobs
    if model.release:
        raise UsageError("That version was released from another workspace.", "Train it again there.")
    if (job := jobs.get(model.source) or jobs.get(model.source.rpartition("_")[0] or "-")) is None:
        raise UsageError(
            f"The workspace no longer has the job {model.source}.", "`model spec` prints its spec."
        )
    request = jobs.request(job.name)
    if trial := next((each for each in job.trials if each.name == model.source), None):
        return refitting_request(request, trial.inputs, model.environment)
    is_chosen_anew = model.ensemble and "ensemble_weights" not in request.settings
    return with_fixed_weights(request, model.ensemble) if model.ensemble and is_chosen_anew else request
