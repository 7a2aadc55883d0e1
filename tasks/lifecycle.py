"""The steps from connecting to registering a model."""

from dataclasses import replace
from pathlib import Path

from retrainer.core.base.events import LifecycleStep, Note, emit
from retrainer.core.data import cache
from retrainer.core.data.pinned_files import SettledFiles, pin_files
from retrainer.core.data.sql.snapshot import with_snapshot
from retrainer.core.errors import RetrainerError
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.lifecycle.evaluate import evaluate_challenger
from retrainer.core.lifecycle.preflight import check_spec
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.lifecycle.spec_names import claim_name, name_clash
from retrainer.core.lifecycle.steps import prepare_and_check
from retrainer.core.monitoring.measurement import has_degraded_alarm
from retrainer.core.new_rows.job_tags import Acceptance, claim_degraded_notification
from retrainer.core.records import (
    Compute,
    Connection,
    Dataset,
    Environment,
    Judgement,
    ModelVersion,
    NewRows,
    Work,
)
from retrainer.core.records.formatting import (
    describe_compute,
    describe_connection,
    describe_data,
    describe_environment,
    describe_scores,
    describe_work,
    signed,
)
from retrainer.core.records.results import RunResult
from retrainer.core.report.links import links_of
from retrainer.core.report.notifications import degraded_notification, result_notification
from retrainer.core.report.writing import write_report
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import connection_for
from retrainer.tasks.runtime.artifacts import publish_report
from retrainer.tasks.runtime.blocks import read_secret, workspace_of
from retrainer.tasks.runtime.hold_workspace import hold_until_flow_ends
from retrainer.tasks.runtime.resume_flow_run import start_or_resume
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.send_notifications import announce_champion, send_notification
from retrainer.tasks.runtime.step import flow_run_url, step, step_seconds


@step(LifecycleStep.CONNECT, describe_connection)
def connect(spec: Spec, settled: SettledFiles | None = None) -> Connection:
    """Check the spec, log in, and make the workspace ready. Nothing is paid for.

    Args:
        spec: The spec, from `load_spec`.
        settled: The data files that `serve` saw settle. Leave it out in a flow of your own.

    Returns:
        The connection that every other task takes. In a resumed run it also holds what the run keeps.

    Raises:
        UsageError: A file or column is missing, an input is unknown, or the run could exceed its budget.
        RetrainerError: The workspace cannot be reached or refuses the login.
    """
    check_spec(spec, pin_files(spec, settled))
    connection = workspace_of(connection_for(spec)).connect(spec)
    if clash := name_clash(spec):
        emit(Note(clash))
    claim_name(spec)
    return connection.model_copy(update={"resumption": start_or_resume(spec)})


@step(LifecycleStep.CONNECT, describe_connection)
def connect_without_data(spec: Spec) -> Connection:
    """For a flow that trains nothing, and so can do without the training data."""
    return workspace_of(connection_for(spec)).connect(spec)


@step(LifecycleStep.REGISTER_DATA, lambda data: f"version {data.version}: {describe_data(data)}")
def register_data(
    connection: Connection,
    spec: Spec,
    force: bool = False,
    settled: SettledFiles | None = None,
    accept_rows: str = "",
    by: str = "",
    reason: str = "",
) -> Dataset:
    """Snapshot the data, split it into a training part and a holdout, and check it.

    The champion predicts the rows that are new since its data, in a check job. If it has degraded, this task
    sends the `degraded` notification. Files that arrive while this task runs are left for the next run. A
    resumed run keeps the data that its training job was given.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        force: Try again although the job that prepares or checks the data has failed three times.
        settled: The data files that `serve` saw settle. Leave it out in a flow of your own.
        accept_rows: The name of a check job whose new rows a person accepts as right.
        by: Who accepts them. The default is the name of this process's user.
        reason: Why, for the record.

    Returns:
        The data's version, its row counts and its warnings. The rows stay in the workspace.

    Raises:
        UsageError: The data cannot be read, or one of `data.checks` stops the run.
        TransientError: The database of `data.sql` cannot be reached, or broke off the query.
    """
    if kept := connection.resumption.data:
        return kept
    with open_run(connection, spec, force) as (workspace, run), with_snapshot(spec, read_secret) as taken:

        def notify_if_degraded(found: NewRows) -> None:
            if not found.notice or has_degraded_alarm(workspace, spec):
                return
            if claim_degraded_notification(workspace.jobs, found.job, run):
                send_notification(
                    degraded_notification(spec.name, found), spec.notify, run.id, flow_run_url()
                )

        pinned = replace(run, pinned=pin_files(spec, settled))
        accepted = Acceptance(accept_rows.strip(), signed(by, reason)) if accept_rows.strip() else None
        data = prepare_and_check(workspace, taken, pinned, accepted, notify_if_degraded)
    cache.save_cache(spec)
    return data


@step(LifecycleStep.BUILD_ENVIRONMENT, describe_environment)
def build_environment(connection: Connection, spec: Spec) -> Environment:
    """Find an environment with the spec's packages, or build one. The same packages are built once.

    Args:
        connection: The result of `connect`.
        spec: The spec.

    Returns:
        The environment that the training job will run in.

    Raises:
        UsageError: The spec's `environment` cannot work on this workspace.
        BuildError: The packages could not be installed.
    """
    hold_until_flow_ends(workspace := workspace_of(connection))
    return workspace.resources.ensure_environment(spec)


@step(LifecycleStep.ENSURE_COMPUTE, describe_compute)
def ensure_compute(connection: Connection, spec: Spec) -> Compute:
    """Create the spec's compute target if it is missing. A target that exists is never changed.

    Args:
        connection: The result of `connect`.
        spec: The spec.

    Returns:
        The target. Its `notes` say where it differs from the spec.

    Raises:
        RetrainerError: The target cannot be created, or the quota could never fit the job.
    """
    compute = workspace_of(connection).resources.ensure_compute(spec)
    for note in compute.notes:
        emit(Note(note))
    return compute


@step(LifecycleStep.SUBMIT_TRAINING, describe_work)
def submit_training(
    connection: Connection,
    spec: Spec,
    data: Dataset,
    environment: Environment,
    compute: Compute,
    force: bool = False,
) -> Work:
    """Run the training job and wait for it. A job with the same data, code and inputs is used if one exists.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: The result of `register_data`.
        environment: The result of `build_environment`.
        compute: The result of `ensure_compute`.
        force: Start a new job even if one has done this work.

    Returns:
        The completed job, with its logged metrics in `job.metrics`.

    Raises:
        JobError: The job failed, was cancelled or saved no model, or has failed three times already.
        UsageError: The job did not log the metric that the spec's sweep needs.
    """
    with open_run(connection, spec, force) as (workspace, run):
        return lifecycle.train(workspace, spec, data, run, (environment, compute))


@step(LifecycleStep.RUN_SWEEP, lambda work: describe_work(work) if work else "the spec has no sweep")
def run_sweep(
    connection: Connection, spec: Spec, data: Dataset, training: Work, force: bool = False
) -> Work | None:
    """Run the spec's sweep and wait for it. A sweep that has done this work is used if one exists.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: The result of `register_data`.
        training: The result of `submit_training`, whose command each trial repeats.
        force: Start a new job even if one has done this work.

    Returns:
        The completed sweep, with its trials in `job.trials`, and for `sweep: auto` its `ensemble`. None if
        the spec has no sweep.

    Raises:
        JobError: The sweep was cancelled, or no trial both reported its metric and saved a model.
    """
    if spec.sweep is None:
        return None
    with open_run(connection, spec, force) as (workspace, run):
        return lifecycle.sweep(workspace, spec, data, training, run)


@step(LifecycleStep.GATE, lambda judgement: describe_scores(judgement.verdict))
def gate(
    connection: Connection,
    spec: Spec,
    data: Dataset,
    training: Work,
    sweep: Work | None = None,
    force: bool = False,
) -> Judgement:
    """Pick the challenger, score it and the champion on the holdout, and decide. Nothing is registered.

    If the rows are split by time, a challenger that wins is fitted again on all of them, in one more job.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: The result of `register_data`.
        training: The result of `submit_training`.
        sweep: The result of `run_sweep`.
        force: Start new scoring jobs even if some have done this work.

    Returns:
        The verdict, with all that `register_model` needs to act on it.

    Raises:
        JobError: The challenger could not score the holdout, or its refit failed.
    """
    with open_run(connection, spec, force) as (workspace, run):
        return evaluate_challenger(workspace, spec, data, training, sweep, run)


def _describe(result: RunResult) -> str:
    if result.outcome == "promoted" and result.model:
        return f"{result.model.name} version {result.model.version}"
    return "it awaits approval" if result.outcome == "awaiting_approval" else "nothing to register"


@step(LifecycleStep.REGISTER_MODEL, _describe)
def register_model(connection: Connection, spec: Spec, judgement: Judgement) -> RunResult:
    """Register the challenger if it won, write the report, and send the `promoted` or `kept` notification.

    Calling it again adds no second version. If another run has registered a model since the verdict, the
    challenger is first judged again, against that one. With `promote.approval`, a challenger that won is not
    registered: it waits for `decide`, and the notification is `awaiting_approval`.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        judgement: The result of `gate`.

    Returns:
        The run's outcome, with the champion as it is now.
    """
    with open_run(connection, spec) as (workspace, run):
        promotion = apply_verdict(workspace, spec, judgement, run)
        files, versions = _download(workspace, promotion.champion), workspace.models.versions(spec.name)
        page = flow_run_url()
        result = write_report(connection.home, spec, promotion, versions, step_seconds(), page or "", files)
        for notice in result.notices:
            emit(Note(notice))
        publish_report(workspace, spec, promotion.judgement, result)
    report = links_of(connection.home, spec.name, result).report(result.report)
    if notification := None if promotion.repeated else result_notification(spec.name, result, run.id, report):
        send_notification(notification, spec.notify, run.id, page)
    announce_champion(workspace, spec, run, "The run that registered it was cut short.", notification)
    return result


def _download(workspace: Workspace, champion: ModelVersion | None) -> Path | None:
    """The champion's files on this machine. The run has its outcome even without them."""
    if champion is None:
        return None
    try:
        return workspace.models.fetch(champion)
    except RetrainerError as error:
        emit(Note(f"Version {champion.version} could not be downloaded. {error.cause}"))
        return champion.path
