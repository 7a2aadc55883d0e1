"""A person's own choice of champion: a job's model."""

import uuid

from retrainer.core.base.events import Note, emit
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.errors import UsageError
from retrainer.core.gate.challenger import choose_challenger, ensemble_of
from retrainer.core.gate.load_predictions import holdout_of, load_scoring_outputs
from retrainer.core.gate.objective import built_in_metric, own_metric
from retrainer.core.jobs.attempts import history_of
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.refit import refit_request
from retrainer.core.jobs.kinds.score import scoring_request
from retrainer.core.jobs.kinds.sweep import refitting_request
from retrainer.core.jobs.running import run_job
from retrainer.core.records import Lineage, ModelVersion, Run, Work, version_judged_as
from retrainer.core.records.jobs import best_trial
from retrainer.core.registry.rollback import follow_alias, restore
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.metrics.table import FALLBACK_METRIC

_JOBS = "`retrainer job list` shows the jobs. A trial is called <sweep>_<number>."


def promote(workspace: Workspace, spec: Spec, name: str, note: str = "") -> tuple[ModelVersion, bool]:
    """Registers the model of a training job, a trial or a sweep's best trial. False if it is the champion."""
    follow_alias(workspace, spec.name)
    lineage, versions = _lineage_of(workspace, spec, name), workspace.models.versions(spec.name)
    if earlier := version_judged_as(lineage.source, versions):
        return restore(workspace, earlier, versions, note)
    lineage = _with_model(workspace, spec, lineage).model_copy(update={"note": note})
    return workspace.models.add(spec.name, lineage, after=versions[-1].version if versions else None), True


def _with_model(workspace: Workspace, spec: Spec, lineage: Lineage) -> Lineage:
    """An outdone trial saved none. Its trainer is seeded, so a job with its inputs gives the same one."""
    sweep = workspace.jobs.get(lineage.jobs[0])
    trial = next((t for t in sweep.trials if t.name == lineage.source and t.outdone), None) if sweep else None
    if sweep and lineage.data.series and not lineage.refit_of:
        # A forecast starts from the last values that its model carries.
        training = Work(request=workspace.jobs.request(sweep.name), job=sweep, reused=True)
        environment = workspace.resources.restore_environment(sweep.environment)
        request = refit_request(lineage, training, None).model_copy(update={"environment": environment})
        return lineage.refitted_in(run_job(RunContext(workspace, spec, Run(str(uuid.uuid4()))), request).job)
    if sweep is None or trial is None:
        return lineage
    emit(Note(f"{trial.name} could not win its sweep and saved no model, so a job fits it again."))
    environment = workspace.resources.restore_environment(sweep.environment)
    request = refitting_request(workspace.jobs.request(sweep.name), trial.inputs, environment)
    # It keeps the trial's limit.
    limits = spec.train.limits.model_copy(update={"timeout": request.timeout or spec.train.limits.timeout})
    spec = spec.model_copy(update={"train": spec.train.model_copy(update={"limits": limits})})
    job = run_job(RunContext(workspace, spec, Run(str(uuid.uuid4()))), request).job
    return lineage.model_copy(update={"refitted_by": job.name, "jobs": (*lineage.jobs, job.name)})


def _lineage_of(workspace: Workspace, spec: Spec, name: str) -> Lineage:
    job = workspace.jobs.get(name) or workspace.jobs.get(name.rpartition("_")[0] or "-")
    if job is None or (job.name != name and name not in [trial.name for trial in job.trials]):
        raise UsageError(f"There is no job or trial called {name!r}.", _JOBS)
    request = workspace.jobs.request(job.name)
    if job.pipeline != spec.name or request.data is None:
        raise UsageError(f"{name} did not train a model for {spec.name}.", _JOBS)
    trials = [trial for trial in job.trials if name in (trial.name, job.name)]
    able = [each for each in trials if each.has_model or each.outdone]
    trial = best_trial(able, request.sweep.goal, needs_model=False) if request.sweep else None
    if job.expired or not (trial if request.sweep else job.status == "completed" and job.has_model):
        raise UsageError(f"{name} has no model: it did not complete with one, or gc removed it.", _JOBS)
    if job.step == "refit":
        return _lineage_of(workspace, spec, job.parts["refit_of"]).refitted_in(job)
    data = with_stakes(spec, request.data) if request.data.task else request.data
    lineage = choose_challenger(data, Work(request=request, job=job, reused=True), None)
    if job.step == "ensemble" and (sweep := workspace.jobs.get(job.parts["of"])):
        lineage = lineage.model_copy(
            update={"ensemble": ensemble_of(Work(request=request, job=job, reused=True), sweep.trials)}
        )
    if trial and request.sweep:
        own = {"source": trial.name, "run_id": trial.run_id, "inputs": request.inputs | trial.inputs}
        lineage = lineage.model_copy(update=own | {"validation": {request.sweep.metric: trial.score}})
    reported = next(iter(lineage.validation), "") if request.data.task is None else lineage.metric
    if request.data.task:
        # The gate has scored a model that it turned down. Any other is registered with no score.
        asked = scoring_request(spec, request, lineage, request.data)
        for scoring in [
            each
            for each in history_of(workspace.jobs, asked)
            if each.status == "completed" and not each.expired
        ][-1:]:
            holdout = holdout_of(workspace.resources, data)
            outputs = load_scoring_outputs(workspace.jobs, scoring.name, lineage)
            lineage = lineage.model_copy(update=outputs.learned(outputs.completed(holdout)))
    metric = built_in_metric(spec, data) if data.task else spec.promote.metric or reported
    metric = (
        FALLBACK_METRIC if metric not in lineage.holdout and FALLBACK_METRIC in lineage.holdout else metric
    )
    # With no score on it, but monitoring goes by it.
    function = own_metric(spec)
    named = {"metric": function.name if function else metric, "function": function}
    return lineage.model_copy(update={"by_hand": True} | named)
