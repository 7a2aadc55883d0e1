"""What a run would reuse, create and at worst cost. Planning changes nothing."""

import math
from contextlib import suppress
from itertools import takewhile
from typing import Literal

from retrainer.core.data.checks import check_data
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.deploying.planning import StandingCost, endpoint_steps, quota_notes, standing_cost
from retrainer.core.errors import UsageError
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.rivals import rival_for
from retrainer.core.jobs.attempts import (
    changes_since_last,
    conditions_of,
    cost_warning,
    history_of,
    next_attempt,
)
from retrainer.core.jobs.budget import (
    batch_seconds,
    check_budget,
    limits_for,
    node_seconds,
    step_seconds,
    steps_of,
    with_limits,
)
from retrainer.core.jobs.context import NotYetKnownError, RunContext
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.jobs.kinds.pipeline import left_out
from retrainer.core.jobs.running import run_for
from retrainer.core.jobs.table import JOB_KINDS, JobKind, kinds_of_a_run
from retrainer.core.lifecycle.preflight import check_against_data, check_files, suited_to
from retrainer.core.lifecycle.spec_names import name_clash
from retrainer.core.lifecycle.steps import enforce, rival_cutoffs
from retrainer.core.records import (
    Compute,
    Dataset,
    Environment,
    ModelVersion,
    Record,
    Run,
    Work,
)
from retrainer.core.records.formatting import describe_compute, describe_data, describe_environment
from retrainer.core.records.jobs import PipelineStep
from retrainer.core.spec import Spec
from retrainer.core.spec.backends import BACKENDS
from retrainer.core.spec.training_pipeline import step_specs
from retrainer.core.workspace.protocols import Workspace

# Between a job's kind and the name of one of its steps.
_OF = ": "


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
        workspace.diagnostics.checks(spec)["batch endpoint"]()
    resources, context = workspace.resources, RunContext(workspace, spec, Run("plan", force), previews=True)
    context.compute = compute = resources.preview_compute(spec)
    versions = context.versions
    champion = versions[-1] if versions else None
    data = resources.preview_data(spec, champion, rival_cutoffs(workspace.jobs, spec, versions))
    context.spec = spec = suited_to(spec, data) if data else spec
    environment = resources.preview_environment(spec)
    notes = [*compute.notes, *quota_notes(workspace, spec)]
    notes += filter(None, [name_clash(spec)])
    if data:
        context.dataset = data = with_stakes(spec, data, champion)
        notes += [*check_data(spec, data, versions), *check_against_data(spec, data)]
    if compute.spot and spec.budget.max_node_hours is None:
        notes.append(
            "A job that loses its spot node starts again, up to three times, which this plan leaves out. "
            "budget.max_node_hours bounds that too."
        )
    if environment:
        context.environment = environment
    else:
        context.pending.add("environment")
    steps = _resource_steps(data, environment, compute)
    for kind in kinds_of_a_run(spec):
        if job := _job_step(context, kind, notes):
            steps += [job, *(_pipeline_steps(context, kind) if job.action == "create" else ())]
    if checked := context.completed.get("check"):
        # Imported here because NumPy and pandas are slow to load.
        from retrainer.core.new_rows.review import review

        found = review(workspace.jobs, spec, context.data, checked.job, versions)
        notes += filter(None, [found.notice, *enforce(spec, found)])
    if champion and data and (why := rival_for(spec, versions, data, Change()).incomparable):
        notes.append(f"Version {champion.version} cannot be judged: {why}.")
    steps += [
        PlannedStep(step=title, action=action, name=name, why=why)
        for title, action, name, why in endpoint_steps(workspace, spec, champion)
    ]
    computes = [compute, *map(resources.preview_compute, step_specs(spec).values())]
    plan = _costed(spec, data, computes, champion, steps, notes)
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


def _job_step(context: RunContext, kind: JobKind, notes: list[str]) -> PlannedStep | None:
    """None if the run needs no such job. The context learns whether the job has completed."""
    try:
        if (request := kind.request(context)) is None:
            return None
    except NotYetKnownError as unknown:
        context.pending.add(kind.name)
        return PlannedStep(step=kind.listed_as, action="create", why=kind.why or str(unknown))
    jobs, request = context.workspace.jobs, with_limits(request, context.spec)
    history = history_of(jobs, request)
    attempt = next_attempt(history, conditions_of(request), run_for(context, request))
    notes += filter(None, [cost_warning(history, attempt, request)])
    if attempt.action == "reuse":
        context.completed[kind.name] = Work(request=request, job=history[attempt.number - 1], reused=True)
    else:
        context.pending.add(kind.name)
    why = {"reuse": "it has completed", "attach": "it is running"}.get(attempt.action, attempt.why)
    why = why or ("; ".join(changes_since_last(jobs, request)[0]) if kind.names_changes else kind.why)
    return PlannedStep(
        step=kind.listed_as, action=attempt.action, name=job_name(request, attempt.number), why=why
    )


def _pipeline_steps(context: RunContext, kind: JobKind) -> list[PlannedStep]:
    """Those of a new job, if it is a pipeline."""
    if not (names := steps_of(context.spec, kind.name)):
        return []
    known, unwanted = {}, left_out(context.spec)
    with suppress(NotYetKnownError):
        if request := kind.request(context):
            request = with_limits(request.rerunning_steps() if context.run.force else request, context.spec)
            known = {each.name: each for each in context.workspace.jobs.planned_steps(request)}
    return [
        PlannedStep(
            step=f"{kind.name}{_OF}{each.name}",
            action="create" if not each.reused else "reuse" if each.status == "completed" else "attach",
            name=each.job,
            why=each.why,
        )
        for each in (known.get(name) or PipelineStep(name=name) for name in names if name not in unwanted)
    ]


def _resource_steps(
    data: Dataset | None, environment: Environment | None, compute: Compute
) -> list[PlannedStep]:
    def planned(step: str, reused: bool, name: str, why: str) -> PlannedStep:
        return PlannedStep(step=step, action="reuse" if reused else "create", name=name, why=why)

    return [
        planned("data", data.reused, data.version, describe_data(data))
        if data
        else PlannedStep(step="prepare", action="create", why=JOB_KINDS["prepare"].why),
        planned("environment", environment.reused, environment.version, describe_environment(environment))
        if environment
        else PlannedStep(step="environment", action="create", why="no environment here has these packages"),
        planned("compute", compute.reused, compute.name, describe_compute(compute)),
    ]


def _costed(
    spec: Spec,
    data: Dataset | None,
    computes: list[Compute],
    champion: ModelVersion | None,
    steps: list[PlannedStep],
    notes: list[str],
) -> Plan:
    reached = takewhile(lambda step: step.action != "refuse", steps)
    created, limits = [step.step for step in reached if step.action == "create"], limits_for(spec)
    # A pipeline costs what its steps do.
    new = [each for each in created if each in JOB_KINDS and not steps_of(spec, each)]
    inner = [each.partition(_OF)[2] for each in created if _OF in each]
    seconds = [node_seconds(spec, limits, each) for each in new]
    hours = sum(seconds + [step_seconds(spec, limits, each) for each in inner]) / 3600
    files = [spec.pipeline.graph.steps.get(each) for each in inner] if spec.pipeline else []
    sweeps = [each.file.job.sweep for each in files if each and each.file.job]
    sweeps += [spec.sweep] if "sweep" in new else []
    try:
        check_budget(spec, data)
    except UsageError as error:
        steps = [PlannedStep(step="budget", action="refuse", why=error.cause), *steps]
    prices = [each.price for target in computes for each in (target, target.fallback) if each]
    price = None if None in prices else max(each or 0 for each in prices)
    return Plan(
        name=spec.name,
        workspace=spec.workspace,
        champion=champion.version if champion else None,
        steps=tuple(steps),
        max_new_jobs=len(new) + len(inner),
        max_new_trials=sum(each.trials for each in sweeps if each),
        max_node_hours=hours if math.isfinite(hours) else None,
        max_cost=hours * price if math.isfinite(hours) and price is not None else None,
        currency=computes[0].currency,
        notes=tuple(notes),
    )
