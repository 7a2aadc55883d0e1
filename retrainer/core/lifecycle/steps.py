"""The steps that lead to a challenger, without Prefect. The tasks and the backtest both call these."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from retrainer.core.base.events import LifecycleStep, Note, emit
from retrainer.core.code.snapshot import code_for
from retrainer.core.data.checks import check_data
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.errors import BuildError, JobError, RetrainerError, RowsStoppedError, UsageError
from retrainer.core.gate.recipe import has_recipe
from retrainer.core.gate.rivals import last_time_of, line_of, models_of
from retrainer.core.jobs.attempts import history_of
from retrainer.core.jobs.budget import check_budget
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.jobs.kinds.sweep import sweep_request
from retrainer.core.jobs.kinds.train import training_request
from retrainer.core.jobs.running import run_job, run_step
from retrainer.core.jobs.table import JOB_KINDS
from retrainer.core.lifecycle.evaluate import evaluate_challenger
from retrainer.core.lifecycle.preflight import check_against_data, suited_to
from retrainer.core.new_rows.job_tags import FLAGGED_TAG, Acceptance, accept_rows
from retrainer.core.records import (
    Compute,
    Dataset,
    Environment,
    Finding,
    Judgement,
    ModelVersion,
    NewRows,
    Run,
    Work,
)
from retrainer.core.registry.rollback import follow_alias
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs, Workspace
from retrainer.programs.portable.cells.canonical import folded


def prepare_and_check(
    workspace: Workspace,
    spec: Spec,
    run: Run,
    accepted: Acceptance | None = None,
    on_checked: Callable[[NewRows], None] = lambda found: None,
) -> Dataset:
    """Raises UsageError if a check stops the run. `on_checked` hears of the new rows even then."""
    follow_alias(workspace, spec.name)
    versions = (context := RunContext(workspace, spec, run)).versions
    champion, taken = versions[-1] if versions else None, datetime.now(UTC)
    if accepted:
        accept_rows(workspace.jobs, spec.name, accepted, champion, run)
    data = workspace.resources.ensure_data(spec, champion, run, rival_cutoffs(workspace.jobs, spec, versions))
    context.dataset = data = with_stakes(spec, data.model_copy(update={"taken": taken}), champion)
    context.spec = spec = suited_to(spec, data)
    # Those that cost nothing come first.
    check_budget(spec, data)
    warnings, advice = check_data(spec, data, versions), check_against_data(spec, data)
    if new_rows := check_new_rows(context):
        on_checked(new_rows)
    warnings += enforce(spec, new_rows)
    run_step(context, LifecycleStep.REGISTER_DATA)
    for note in (*warnings, *advice):
        emit(Note(note))
    return data.model_copy(update={"warnings": tuple(warnings), "new_rows": new_rows})


def train(
    workspace: Workspace,
    spec: Spec,
    data: Dataset,
    run: Run,
    place: tuple[Environment, Compute] | None = None,
) -> Work:
    """The completed training job, which has saved a model. Without a `place`, it makes the spec's ready."""
    context = RunContext(workspace, spec, run, data)
    if place:
        context.environment, context.compute = place
    run_step(context, LifecycleStep.SUBMIT_TRAINING)
    return context.training


def sweep(workspace: Workspace, spec: Spec, data: Dataset, training: Work, run: Run) -> Work | None:
    """The completed sweep. None if the spec has none."""
    run_step(context := RunContext(workspace, spec, run, data, {"train": training}), LifecycleStep.RUN_SWEEP)
    return context.sweep


def retrain(workspace: Workspace, spec: Spec, data: Dataset, run: Run) -> Judgement:
    """A run from its training job to its verdict."""
    context = RunContext(workspace, spec, run, data)
    run_step(context, LifecycleStep.SUBMIT_TRAINING)
    run_step(context, LifecycleStep.RUN_SWEEP)
    return evaluate_challenger(workspace, spec, data, context.training, context.sweep, run)


def check_new_rows(context: RunContext) -> NewRows | None:
    """Has the champion predict the new rows in a job, or reuses the job that has. Stops nothing."""
    spec, jobs, kind = context.spec, context.workspace.jobs, JOB_KINDS["check"]
    if not kind.applies(spec) or (request := kind.request(context)) is None:
        return None
    try:
        work = run_job(context, request)
    except BuildError as error:
        return _unchecked("", error)
    except JobError as error:
        if context.was_prevented:
            raise
        return _unchecked(job_name(request, len(history_of(jobs, request)) or 1), error)
    # Imported here because NumPy and pandas are slow to load.
    from retrainer.core.new_rows.review import review

    found = review(jobs, spec, context.data, work.job, context.versions)
    if found.findings and FLAGGED_TAG not in work.job.tags:
        jobs.tag(work.job.name, {FLAGGED_TAG: context.run.id})
    return found.model_copy(update={"reused": work.reused, "job_seconds": work.job.seconds or 0})


def _unchecked(job: str, error: RetrainerError) -> NewRows:
    text = f"The new rows could not be checked. {error.cause}"
    return NewRows(job=job, findings=(Finding(check="new_inputs", text=text, harmful=True),))


def enforce(spec: Spec, found: NewRows | None) -> list[str]:
    """The warnings to show. Raises RowsStoppedError if a check stops the run."""
    if found is None:
        return []
    texts = [each.text for each in found.findings]
    if any(getattr(spec.data.checks, each.check) in ("stop", "auto") for each in found.findings):
        error = RowsStoppedError.of(" ".join(texts), found.job if found.rows is not None else None)
        error.found = found
        raise error
    return texts


def rival_cutoffs(jobs: Jobs, spec: Spec, versions: Sequence[ModelVersion]) -> list[float]:
    """For a changed recipe, the times up to which the champion's has been trained, the latest first."""
    champion = versions[-1].lineage if versions else None
    if champion is None or champion.trained_until is None or champion.release or spec.data.target is None:
        return []
    if spec.forecasting or champion.data.series:
        return []
    try:
        # What the spec would do with the champion's own data, since today's is not read yet.
        data = with_stakes(spec := suited_to(spec, champion.data), champion.data, versions[-1])
        anywhere = Compute(name="", max_jobs=1, has_gpu=True)
        request = training_request(spec, data, code_for(spec), champion.environment, anywhere)
        same = has_recipe(champion, jobs, spec, sweep_request(spec, data, request) if spec.sweep else request)
    except UsageError:
        return []
    then, asked = champion.data.preparation, (spec.data.history, folded(spec.data.weight or ""))
    drops = not set(map(folded, spec.data.drop)) <= set(map(folded, then.drop))
    if same and not drops and asked == (then.rule.history, folded(then.weight or "")):
        return []
    return [last_time_of(model) for _, model in models_of(line_of(versions), champion.data)]
