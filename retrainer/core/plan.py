"""What a run would reuse, create and at worst cost. Planning changes nothing."""

from typing import Literal

from retrainer.core.attempts import Run, conditions_of, decide, history_of, reasons
from retrainer.core.challenger import choose_challenger
from retrainer.core.code import code_for
from retrainer.core.datasets import incomparability, preparation_for, task_for
from retrainer.core.fingerprint import job_name
from retrainer.core.packages import packages_for
from retrainer.core.preflight import check_against_data, check_spec
from retrainer.core.records import Dataset, JobRequest, ModelVersion, Record, Work, version_from
from retrainer.core.requests import scoring_request, sweep_for, sweep_request, training_request
from retrainer.core.spec import Spec
from retrainer.core.wording import describe_data, describe_environment
from retrainer.core.workspace import Workspace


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
    notes: tuple[str, ...]


def make_plan(workspace: Workspace, spec: Spec, *, force: bool = False) -> Plan:
    check_spec(spec)
    resources, run = workspace.resources, Run("plan", force)
    versions = workspace.models.versions(spec.name)
    champion = versions[-1] if versions else None
    data = resources.preview_data(spec.data.path, preparation_for(spec, champion), task_for(spec, champion))
    notes = [*data.notes, *check_against_data(spec, data)]
    environment = resources.preview_environment(packages_for(spec))
    compute = resources.preview_compute(spec.compute)
    steps = [
        PlannedStep(
            step="data",
            action="reuse" if data.reused else "create",
            name=data.version,
            why=describe_data(data),
        ),
        PlannedStep(
            step="environment",
            action="reuse",
            name=environment.version,
            why=describe_environment(environment),
        )
        if environment
        else PlannedStep(step="environment", action="create", why="no environment here has these packages"),
        PlannedStep(
            step="compute", action="reuse", name=compute.name, why=f"up to {compute.max_jobs} jobs at once"
        ),
    ]

    def look(request: JobRequest) -> Work | None:
        """Adds the request's step. Returns its work, if that is already done."""
        history = history_of(workspace.jobs, request)
        decision = decide(history, conditions_of(request), run)
        why = {"reuse": "it has completed", "attach": "it is running"}.get(decision.action)
        why = (
            why or "; ".join(reasons(workspace.jobs, request, decision)) or "this holdout is new to the model"
        )
        name = job_name(request, decision.attempt)
        steps.append(PlannedStep(step=request.step, action=decision.action, name=name, why=why))
        return (
            Work(request=request, job=history[decision.attempt - 1], reused=True)
            if decision.action == "reuse"
            else None
        )

    rival = champion.lineage if champion else None
    if champion and (unfair := incomparability(champion, data)):
        rival = None
        notes.append(f"Version {champion.version} cannot be judged: {unfair}.")
    if environment is None:
        names = ["train", *(["sweep"] if spec.sweep else []), "score", *(["score"] if rival else [])]
        steps += [
            PlannedStep(step=name, action="create", why="the environment is not built yet") for name in names
        ]
    else:
        request = training_request(spec, data, code_for(spec), environment, compute)
        training = look(request)
        sweep = look(sweep_request(spec.sweep, data, request)) if spec.sweep else None
        challenger = (
            choose_challenger(data, training, sweep) if training and (sweep or not spec.sweep) else None
        )
        if challenger is None:
            steps.append(
                PlannedStep(step="score", action="create", why="the challenger must meet the holdout")
            )
        if challenger is None or version_from(challenger.source, versions) is None:
            for model in (challenger, rival):
                if model:
                    look(scoring_request(request, model, data, "", model.environment))
    return _costed(spec, data, champion, steps, notes)


def _costed(
    spec: Spec, data: Dataset, champion: ModelVersion | None, steps: list[PlannedStep], notes: list[str]
) -> Plan:
    jobs, trials = 0, 0
    limits: list[float | None] = []
    for step in steps:
        if step.action == "refuse":
            break
        if step.action != "create" or step.step not in ("train", "sweep", "score"):
            continue
        jobs += 1
        if step.step == "sweep" and spec.sweep:
            sweep = sweep_for(spec.sweep, data)
            trials = sweep.max_total_trials
            each = spec.sweep.limits.trial_timeout or spec.train.limits.timeout
            bounds = [
                each and each * trials,
                sweep.timeout and sweep.timeout * min(trials, sweep.max_concurrent_trials),
            ]
            limits.append(min((bound for bound in bounds if bound), default=None))
        else:
            limits.append(spec.train.limits.timeout)
    return Plan(
        name=spec.name,
        workspace=spec.workspace,
        champion=champion.version if champion else None,
        steps=tuple(steps),
        max_new_jobs=jobs,
        max_new_trials=trials,
        max_node_hours=None if None in limits else sum(limit or 0 for limit in limits) / 3600,
        notes=tuple(notes),
    )
