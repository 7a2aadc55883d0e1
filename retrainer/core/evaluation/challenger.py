"""Picks the challenger from the training job, the trials and their ensemble, by validation score alone."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from retrainer.core.errors import JobError, UsageError
from retrainer.core.records import Dataset, Failure, Job, Lineage, SweepRequest, Trial, Work
from retrainer.core.spec import Spec
from retrainer.core.sweeps.ensemble import ensemble_of
from retrainer.training.catalog.metrics import GOALS, Goal, default_metric
from retrainer.training.common.errors import listed, suggest


def gain(score: float, over: float, goal: Goal) -> float:
    return score - over if goal == "maximize" else over - score


def best_trial(trials: Iterable[Trial], goal: Goal, *, needs_model: bool = True) -> Trial | None:
    """The earliest of the best. A trial that crashed, saved no model or has no finite score never wins."""
    able = [t for t in trials if t.status == "completed" and t.score is not None]
    able = [trial for trial in able if trial.has_model or not needs_model]
    return max(able, key=lambda trial: gain(trial.score or 0, 0, goal), default=None)


def winner(trials: Iterable[Trial], sweep: SweepRequest) -> Trial | None:
    return best_trial(trials, sweep.goal, needs_model=sweep.needs_model)


def sweep_failure(trials: Sequence[Trial], sweep: SweepRequest, *, timed_out: bool) -> Failure | None:
    """Why a sweep that has ended has no winner, if it has none."""
    failures = [trial.failure for trial in trials if trial.failure]
    if winner(trials, sweep):
        return None
    logged = dict.fromkeys(name for trial in trials for name in trial.logged)
    if logged and all(trial.logged for trial in trials if trial.status == "completed"):
        hint = suggest(sweep.metric, logged, "metrics") if is_misspelt(sweep.metric, logged) else ""
        message = f"it ranks trials by {sweep.metric!r}, but they logged only {listed(logged, 20)}. {hint}"
        return Failure(kind="error", message=message.rstrip(". "))
    if len(failures) == len(trials) > 0:
        # A preempted trial is the cause only if no trial failed by itself.
        first = min(failures, key=lambda failure: failure.kind == "lost")
        which = "the first" if first is failures[0] else "the first that kept its node"
        return first.model_copy(update={"message": f"every trial failed. In {which}, {first.message}"})
    if timed_out:
        return Failure(kind="timeout", message=f"no trial finished within its timeout of {sweep.timeout:g} s")
    wanted = f"reported a finite {sweep.metric}"
    wanted = f"both {wanted} and saved a model" if sweep.needs_model else wanted
    return Failure(kind="error", message=f"no trial {wanted}")


def is_misspelt(metric: str, logged: Iterable[str]) -> bool:
    return bool(get_close_matches(metric.lower(), [name.lower() for name in logged], n=1, cutoff=0.85))


def require_model(job: Job) -> None:
    if not job.has_model:
        raise JobError(
            f"Job {job.name} completed, but saved no MLflow model. Nothing was registered.",
            "Save one to ${{outputs.model}} or ./outputs/model with mlflow.<flavour>.save_model, or log one.",
        )


def require_metric(job: Job, metric: str) -> None:
    """Trials run the training job's command, so what that did not log, they will not."""
    if not job.metrics:
        raise JobError(
            f"The sweep was not started: it ranks trials by {metric!r}, but job {job.name} logged no metric.",
            f"Call mlflow.log_metric({metric!r}, value) in the script.",
        )
    if metric not in job.metrics:
        raise UsageError(
            f"The sweep was not started: it ranks trials by {metric!r}, but job {job.name} logged only "
            f"{listed(job.metrics, 20)}.",
            f"Log it, or change sweep.objective.primary_metric. {suggest(metric, job.metrics, 'metrics')}",
        )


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
        # A reused job may have run an earlier release's copy of the trainer.
        code=job.code,
        trainer=request.trainer,
        features=request.parts.get("features"),
        environment=job.environment,
        inputs=request.inputs,
        metric=default_metric(data.task, data.classes),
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
