"""Step: search the inputs, once the training job has shown that the command works."""

from retrainer.core.checks.sweep import warn_of_idle_policy
from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_work
from retrainer.core.jobs.attempts import history_of, submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import sweep_request
from retrainer.core.records import Connection, Dataset, Work
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.core.sweeps.auto import champions_inputs
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.step import step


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
        The completed sweep, with its trials in `job.trials`. None if the spec has no sweep.

    Raises:
        JobError: The sweep was cancelled, or no trial both reported its metric and saved a model.
    """
    if spec.sweep is None:
        return None
    with open_run(connection, spec, force) as (workspace, run):
        jobs = workspace.jobs
        warm = champions_inputs(workspace, spec.name, training.request) if spec.sweep.is_auto else None
        request = sweep_request(spec, data, training.request, warm)
        if spec.sweep.early_termination and (force or not history_of(jobs, request)):
            warn_of_idle_policy(jobs, request, training.job.name, training.job.run_id)
        work = wait_for_job(jobs, submit_or_attach(jobs, request, run), run)
    if failed := [trial.name for trial in work.job.trials if trial.status == "failed"]:
        count = f"{len(failed)} of {len(work.job.trials)}"
        emit(Note(f"{count} trials failed. See: retrainer job logs {failed[0]}"))
    return work
