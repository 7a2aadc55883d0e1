"""Picks the challenger from the training job, the trials and their ensemble, by validation score alone."""

from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset, Ensemble, EnsembleMember, Lineage, Trial, Work
from retrainer.core.records.jobs import best_trial, gain
from retrainer.core.spec import Spec
from retrainer.programs.common.errors import listed
from retrainer.programs.metrics.table import GOALS, Goal, default_metric
from retrainer.programs.training.catalog import ensemble_limits as limits

# Begins the name of each trial among the inputs of an ensemble's job.
ANSWERS_PREFIX = "answers_"


def reported_metric(spec: Spec, model: Lineage) -> tuple[str, Goal]:
    """The logged metric that stands in for a holdout, for opaque data."""
    objective, logged = spec.sweep.objective if spec.sweep else None, model.validation
    metric = spec.promote.metric or (objective.primary_metric if objective else None)
    known = [name for name in logged if name in GOALS] or list(logged)
    metric = metric or (known[0] if len(known) == 1 else None)
    if metric not in logged:
        raise UsageError(
            f"Data with no target is judged by {repr(metric) if metric else 'one metric'} that the job logs, "
            f"and {model.source} logged {listed(logged, 20) or 'no finite one'}.",
            "Log it with mlflow.log_metric, and name it in promote.metric.",
        )
    assert metric is not None
    goal = spec.promote.goal or (objective.goal if objective else None) or GOALS.get(metric)
    if goal is None:
        raise UsageError(
            f"The gate cannot tell whether more {metric!r} is better.",
            "Set promote.goal to maximize or minimize.",
        )
    return metric, goal


def choose_challenger(data: Dataset, training: Work, sweep: Work | None) -> Lineage:
    request, job = training.request, training.job
    trained = Lineage(
        source=job.name,
        run_id=job.run_id,
        jobs=(job.name, sweep.job.name) if sweep else (job.name,),
        data=data,
        # A reused job may have run an earlier copy of the trainer.
        code=job.code,
        trainer=request.trainer,
        features=request.parts.get("features"),
        environment=job.environment,
        inputs=request.inputs,
        metric=default_metric(data.scored_as, data.classes),
        validation={
            name: value
            for name, value in job.metrics.items()
            # A bundled trainer also logs its schedule and its use of the machine.
            if value is not None
            and (
                name in GOALS
                or not request.bundled
                or (sweep and sweep.request.sweep and name == sweep.request.sweep.metric)
            )
        },
        tags=request.tags,
    )
    objective = sweep.request.sweep if sweep else None
    if sweep is None or objective is None:
        return trained
    best = best_trial(sweep.job.trials, objective.goal)
    if best is None or best.score is None:
        return trained
    searched = trained.model_copy(
        update={
            "source": best.name,
            "run_id": best.run_id,
            "code": sweep.job.code,
            "environment": sweep.job.environment,
            "inputs": request.inputs | best.inputs,
            "validation": {objective.metric: best.score},
        }
    )
    models = [trained, searched]
    if sweep.ensemble and (ensemble := ensemble_of(sweep.ensemble, sweep.job.trials)):
        last = sweep.ensemble.job
        origin = {
            "source": last.name,
            "run_id": last.run_id,
            "code": last.code,
            "environment": last.environment,
        }
        scores = {name: value for name in [objective.metric] if (value := last.metrics.get(name)) is not None}
        facts = {"jobs": (*trained.jobs, last.name), "validation": scores, "ensemble": ensemble}
        models.append(searched.model_copy(update=origin | facts))
        if data.preparation.rule.time:
            # The best model of one period is seldom the best of the next, and their mean does better.
            return models[-1]
    scored = [each for each in models if objective.metric in each.validation]
    return max(scored, key=lambda each: gain(each.validation[objective.metric], 0, objective.goal))


def ensemble_of(work: Work, trials: tuple[Trial, ...]) -> Ensemble | None:
    """What the job has fitted. None if no ensemble beat the best trial."""
    if not work.job.has_model:
        return None
    logged, inputs = work.job.metrics, {each.name: each.inputs for each in trials}
    members = [
        EnsembleMember(trial=asset.id, inputs=inputs.get(asset.id, {}), weight=weight)
        for name, asset in work.request.assets.items()
        if asset.kind == "answers"
        and (weight := logged.get(limits.WEIGHT + name.removeprefix(ANSWERS_PREFIX)))
    ]
    return Ensemble(
        members=tuple(members),
        row_milliseconds=logged.get(limits.MILLISECONDS) or 0,
        megabytes=logged.get(limits.MEGABYTES) or 0,
    )
