"""What a run would reuse, create and at worst cost. Planning changes nothing."""

import math
from itertools import takewhile
from typing import Literal, get_args

from retrainer.core.backends import BACKENDS
from retrainer.core.checks.data import check_data
from retrainer.core.checks.features import features_request
from retrainer.core.checks.preflight import check_against_data, check_files
from retrainer.core.checks.spec_names import name_clash
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.deploying.planning import StandingCost, endpoint_steps, quota_notes, standing_cost
from retrainer.core.errors import UsageError
from retrainer.core.evaluation.challenger import choose_challenger
from retrainer.core.evaluation.recipe import Change, change_since
from retrainer.core.evaluation.rivals import rival_cutoffs, rival_for
from retrainer.core.formatting import describe_compute, describe_data, describe_environment
from retrainer.core.jobs.attempts import conditions_of, cost_warning, decide, history_of, reasons_for_new_job
from retrainer.core.jobs.budget import batch_seconds, check_budget, limits_for, node_seconds
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.jobs.requests import (
    refit_request,
    scoring_request,
    sweep_request,
    training_request,
)
from retrainer.core.new_rows.check import champion_to_check_with, enforce
from retrainer.core.new_rows.request import checking_request
from retrainer.core.records import (
    Compute,
    Dataset,
    Environment,
    JobRequest,
    ModelVersion,
    Record,
    Run,
    Step,
    Work,
    version_judged_as,
)
from retrainer.core.spec import Spec
from retrainer.core.sweeps.ensemble import KEEP_SETTING, ensemble_request
from retrainer.core.workspace import Workspace

_WHY = {
    "check": "the champion has not seen this data",
    "features": "the feature function has not met this data",
    "ensemble": "it weights the best trials",
    "score": "this holdout is new to the model",
    "refit": "only if the challenger wins",
}


class PlannedStep(Record):
    step: str
    action: Literal["create", "attach", "reuse", "refuse"]
    name: str | None = None
    why: str = ""


class Plan(Record):
    name: str
    workspace: str
    champion: int | None
    steps: tuple[PlannedStep, ...]
    max_new_jobs: int
    max_new_trials: int
    # None when a job that would start has no time limit.
    max_node_hours: float | None
    # None also where the workspace gives no price.
    max_cost: float | None
    currency: str | None
    notes: tuple[str, ...]
    # Of the online endpoint, beside any run.
    standing_cost: StandingCost | None = None
    # Of each run that scores through the batch endpoint. None where that starts no job.
    max_batch_node_hours: float | None = None
    # Of each run of `monitor`. None without that, or without a time limit.
    max_monitor_node_hours: float | None = None


def make_plan(workspace: Workspace, spec: Spec, *, force: bool = False) -> Plan:
    check_files(spec)
    workspace.check(spec)
    if spec.deploy.batch:
        workspace.diagnostics.batch(spec)
    resources, run = workspace.resources, Run("plan", force)
    compute = resources.preview_compute(spec)
    environment = resources.preview_environment(spec)
    versions = workspace.models.versions(spec.name)
    champion = versions[-1] if versions else None
    data = resources.preview_data(spec, champion, rival_cutoffs(workspace.jobs, spec, versions))
    notes = [*compute.notes, *workspace.beyond_limits(spec, compute), *quota_notes(workspace, spec)]
    notes += filter(None, [name_clash(spec)])
    if data:
        data = with_stakes(spec, data, champion)
        notes += [*check_data(spec, data, versions), *check_against_data(spec, data)]
    if compute.spot and spec.budget.max_node_hours is None:
        notes.append(
            "A job that loses its spot node starts again, up to three times, which this plan leaves out. "
            "budget.max_node_hours bounds that too."
        )
    steps = _resource_steps(data, environment, compute)

    def look(request: JobRequest, run: Run = run) -> Work | None:
        """Adds the request's step. Returns its work, if that is already done."""
        history = history_of(workspace.jobs, request)
        decision = decide(history, conditions_of(request), run)
        why = {"reuse": "it has completed", "attach": "it is running"}.get(decision.action)
        why = (
            why
            or "; ".join(reasons_for_new_job(workspace.jobs, request, decision))
            or _WHY.get(request.step, "")
        )
        name = job_name(request, decision.attempt)
        notes.extend(filter(None, [cost_warning(history, decision, request)]))
        steps.append(PlannedStep(step=request.step, action=decision.action, name=name, why=why))
        return (
            Work(request=request, job=history[decision.attempt - 1], reused=True)
            if decision.action == "reuse"
            else None
        )

    if data is None and champion and champion.lineage and spec.checks_new_rows:
        steps.append(PlannedStep(step="check", action="create", why=_WHY["check"]))
    elif data and (known := champion_to_check_with(spec, data, versions)):
        request = checking_request(spec, known, data, "", known.environment, compute)
        if checked := look(request, Run("plan")):
            from retrainer.core.new_rows.review import review

            found = review(workspace.jobs, spec, data, checked.job, versions)
            notes += filter(None, [found.notice, *enforce(spec, found)])
    rival = rival_for(spec, versions, data, Change()) if data else None
    if champion and rival and rival.incomparable:
        notes.append(f"Version {champion.version} cannot be judged: {rival.incomparable}.")
    refits = spec.refits and (data is None or data.refit_until is not None)
    refitting = [
        PlannedStep(step=name, action="create", why=_WHY["refit"]) for name in ("refit", "score") if refits
    ]
    if data is None or environment is None:
        unknown = "the environment is not built yet" if data else "the data is not prepared yet"
        scores = 0 if spec.data.target is None else 2 if (rival.model if rival else champion) else 1
        names = (
            ["features"] * bool(spec.data.features)
            + ["train"]
            + ["sweep"] * bool(spec.sweep)
            + ["ensemble"] * spec.ensembles
        )
        names += ["score"] * (scores + spec.scores_before_sweep)
        steps += [PlannedStep(step=name, action="create", why=unknown) for name in names] + refitting
    else:
        request = training_request(spec, data, code_for(spec), environment, compute)
        if (trying := features_request(spec, request)) and (force or not history_of(workspace.jobs, request)):
            look(trying)
        training, searching = look(request), sweep_request(spec, data, request) if spec.sweep else None
        sweep = look(searching) if searching else None
        if spec.ensembles and sweep is None:
            steps.append(PlannedStep(step="ensemble", action="create", why=_WHY["ensemble"]))
        elif (
            spec.ensembles
            and sweep
            and KEEP_SETTING in workspace.jobs.request(sweep.job.name).settings
            and (weighting := ensemble_request(request, sweep))
        ):
            done = look(weighting)
            sweep = done and sweep.model_copy(update={"ensemble": done})
        if searching and spec.scores_before_sweep and (force or not history_of(workspace.jobs, searching)):
            steps.append(
                PlannedStep(
                    step="score", action="create", why="the training job's model is tried before any trial"
                )
            )
        challenger = (
            choose_challenger(data, training, sweep) if training and (sweep or not spec.sweep) else None
        )
        if challenger is None and data.task:
            steps.append(
                PlannedStep(step="score", action="create", why="the challenger must meet the holdout")
            )
        if data.task and (challenger is None or version_judged_as(challenger.source, versions) is None):
            rival = rival_for(
                spec, versions, data, change_since(versions, workspace.jobs, spec, data, searching or request)
            )
            for model, matching in ((challenger, None), (rival.model, rival.matching)):
                if model:
                    look(
                        scoring_request(spec, request, model, data, "", model.environment, matching=matching)
                    )
            if not (refits and challenger and training):
                steps += refitting
            elif done := look(refit_request(challenger, training, sweep)):
                look(scoring_request(spec, request, challenger.refitted_in(done.job), data, "", environment))
            else:
                steps += refitting[1:]
    if spec.promote.function:
        why = (
            "the function scores the models, unless a job has done so with the same function and predictions"
        )
        steps.append(PlannedStep(step="score", action="create", why=why))
    steps += [
        PlannedStep(step=title, action=action, name=name, why=why)
        for title, action, name, why in endpoint_steps(workspace, spec, champion)
    ]
    plan = _costed(spec, data, compute, champion, steps, notes)
    scores_in_jobs = spec.deploy.batch and not BACKENDS[spec.workspace].embedded
    batch = batch_seconds(spec) / 3600 if scores_in_jobs else None
    watch = limits_for(spec).job if spec.monitor else None
    return plan.model_copy(
        update={
            "standing_cost": standing_cost(workspace, spec),
            "max_batch_node_hours": batch,
            "max_monitor_node_hours": watch / 3600 if watch else None,
        }
    )


def _resource_steps(
    data: Dataset | None, environment: Environment | None, compute: Compute
) -> list[PlannedStep]:
    def planned(step: str, reused: bool, name: str, why: str) -> PlannedStep:
        return PlannedStep(step=step, action="reuse" if reused else "create", name=name, why=why)

    return [
        planned("data", data.reused, data.version, describe_data(data))
        if data
        else PlannedStep(step="prepare", action="create", why="a job must read and split this data in Azure"),
        planned("environment", environment.reused, environment.version, describe_environment(environment))
        if environment
        else PlannedStep(step="environment", action="create", why="no environment here has these packages"),
        planned("compute", compute.reused, compute.name, describe_compute(compute)),
    ]


def _costed(
    spec: Spec,
    data: Dataset | None,
    compute: Compute,
    champion: ModelVersion | None,
    steps: list[PlannedStep],
    notes: list[str],
) -> Plan:
    reached = takewhile(lambda step: step.action != "refuse", steps)
    new = [step.step for step in reached if step.action == "create" and step.step in get_args(Step)]
    hours = sum(node_seconds(spec, limits_for(spec), step) for step in new) / 3600
    try:
        check_budget(spec, data)
    except UsageError as error:
        steps = [PlannedStep(step="budget", action="refuse", why=error.cause), *steps]
    prices = [each.price for each in (compute, compute.fallback) if each]
    price = None if None in prices else max(each or 0 for each in prices)
    return Plan(
        name=spec.name,
        workspace=spec.workspace,
        champion=champion.version if champion else None,
        steps=tuple(steps),
        max_new_jobs=len(new),
        max_new_trials=spec.sweep.trials if spec.sweep and "sweep" in new else 0,
        max_node_hours=hours if math.isfinite(hours) else None,
        max_cost=hours * price if math.isfinite(hours) and price is not None else None,
        currency=compute.currency,
        notes=tuple(notes),
    )
