"""The steps that lead to a challenger, without Prefect. The tasks and the backtest both call these."""

from collections.abc import Callable
from datetime import UTC, datetime

from retrainer.core.checks.data import check_data
from retrainer.core.checks.features import check_features
from retrainer.core.checks.preflight import check_against_data
from retrainer.core.checks.sweep import warn_of_idle_policy
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.errors import JobError
from retrainer.core.evaluation.challenger import choose_challenger, require_metric, require_model
from retrainer.core.evaluation.rivals import rival_cutoffs
from retrainer.core.events import Note, emit
from retrainer.core.jobs.attempts import history_of, submit_or_attach
from retrainer.core.jobs.budget import check_budget
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import sweep_for, sweep_request, training_request
from retrainer.core.new_rows.check import check_new_rows, enforce
from retrainer.core.new_rows.job_tags import Acceptance, accept_rows
from retrainer.core.records import Compute, Dataset, Environment, NewRows, Run, Work
from retrainer.core.registry.rollback import follow_alias
from retrainer.core.spec import Spec
from retrainer.core.sweeps.auto import champions_inputs
from retrainer.core.sweeps.ensemble import KEEP_SETTING, ensemble_request
from retrainer.core.workspace import Jobs, Workspace


def prepare_and_check(
    workspace: Workspace,
    spec: Spec,
    run: Run,
    accepted: Acceptance | None = None,
    on_checked: Callable[[NewRows], None] = lambda found: None,
) -> Dataset:
    """Raises UsageError if a check stops the run. `on_checked` hears of the new rows even then."""
    follow_alias(workspace, spec.name)
    versions = workspace.models.versions(spec.name)
    champion, taken = versions[-1] if versions else None, datetime.now(UTC)
    if accepted:
        accept_rows(workspace.jobs, spec.name, accepted, champion, run)
    data = workspace.resources.ensure_data(spec, champion, run, rival_cutoffs(workspace.jobs, spec, versions))
    data = with_stakes(spec, data.model_copy(update={"taken": taken}), champion)
    # Those that cost nothing come first.
    check_budget(spec, data)
    warnings, advice = check_data(spec, data, versions), check_against_data(spec, data)
    if new_rows := check_new_rows(workspace, spec, data, versions, run):
        on_checked(new_rows)
    warnings += enforce(spec, new_rows)
    for note in (*warnings, *advice):
        emit(Note(note))
    return data.model_copy(update={"warnings": tuple(warnings), "new_rows": new_rows})


def train(
    workspace: Workspace, spec: Spec, data: Dataset, environment: Environment, compute: Compute, run: Run
) -> Work:
    """The completed training job, which has saved a model."""
    code = code_for(spec)
    request = training_request(spec, data, code, environment, compute)
    workspace.resources.ensure_code(code)
    check_features(workspace.jobs, spec, request, run)
    work = wait_for_job(workspace.jobs, submit_or_attach(workspace.jobs, request, run), run)
    if spec.sweep:
        require_metric(work.job, sweep_for(spec.sweep, data).metric)
    require_model(work.job)
    return work


def sweep(workspace: Workspace, spec: Spec, data: Dataset, training: Work, run: Run) -> Work | None:
    """The completed sweep. None if the spec has none."""
    if spec.sweep is None:
        return None
    jobs = workspace.jobs
    warm = champions_inputs(workspace, spec.name, training.request) if spec.sweep.is_auto else None
    request = sweep_request(spec, data, training.request, warm)
    if run.force or not history_of(jobs, request):
        warn_of_idle_policy(jobs, request, training.job.name, training.job.run_id)
        if spec.scores_before_sweep:
            _try_model(workspace, spec, data, training, run)
    work = wait_for_job(jobs, submit_or_attach(jobs, request, run), run)
    if failed := [
        trial.name for trial in work.job.trials if trial.status == "failed" and not trial.preempted
    ]:
        count = f"{len(failed)} of {len(work.job.trials)}"
        emit(Note(f"{count} trials failed. See: retrainer job logs {failed[0]}"))
    if lost := sum(trial.preempted for trial in work.job.trials):
        emit(Note(f"{lost} of {len(work.job.trials)} trials lost their node, so they have no score."))
    return (
        work.model_copy(update={"ensemble": _ensemble(jobs, training, work, run)}) if spec.ensembles else work
    )


def _ensemble(jobs: Jobs, training: Work, sweep: Work, run: Run) -> Work | None:
    """The best trial stands if this job fails. The trials of release 0.1.0 kept nothing to weight them by."""
    request = ensemble_request(training.request, sweep)
    if request is None or KEEP_SETTING not in jobs.request(sweep.job.name).settings:
        return None
    work = None
    try:
        return wait_for_job(jobs, work := submit_or_attach(jobs, request, run), run)
    except JobError as error:
        if work and (jobs.get(work.job.name) or work.job).was_prevented:
            raise
        emit(Note(f"There is no ensemble, so the best trial stands. {error.cause}"))
        return None


def _try_model(workspace: Workspace, spec: Spec, data: Dataset, training: Work, run: Run) -> None:
    """Trials run the same script, so if the gate cannot score this model, it could score none of theirs."""
    # Only now, since these import pandas.
    from retrainer.core.evaluation.holdout_scoring import predict_holdout
    from retrainer.core.evaluation.load_predictions import load_scoring_outputs

    model = choose_challenger(data, training, None)
    scoring = predict_holdout(workspace, spec, training.request, model, run)
    load_scoring_outputs(workspace.jobs, scoring.job.name, model)
