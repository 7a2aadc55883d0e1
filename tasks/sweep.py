"""Step: search the inputs, once the training job has shown that the command works."""

from retrainer.core.checks.sweep import warn_of_idle_policy
from retrainer.core.events import Note, emit
from retrainer.core.formatting import describe_work
from retrainer.core.jobs.attempts import history_of, submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import sweep_request
from retrainer.core.records import Connection, Dataset, Work
from retrainer.core.spec import Spec
from retrainer.core.sweeps.auto import champions_inputs
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step, this_run


@step("run sweep", lambda work: describe_work(work) if work else "the spec has no sweep")
def run_sweep(
    connection: Connection, spec: Spec, data: Dataset, training: Work, force: bool = False
) -> Work | None:
    if spec.sweep is None:
        return None
    workspace = workspace_of(connection)
    jobs = workspace.jobs
    warm = champions_inputs(workspace, spec.name, training.request) if spec.sweep.is_auto else None
    request = sweep_request(spec, data, training.request, warm)
    if spec.sweep.early_termination and (force or not history_of(jobs, request)):
        warn_of_idle_policy(jobs, request, training.job.name, training.job.run_id)
    work = wait_for_job(jobs, submit_or_attach(jobs, request, this_run(force=force)))
    if failed := [trial.name for trial in work.job.trials if trial.status == "failed"]:
        emit(
            Note(
                f"{len(failed)} of {len(work.job.trials)} trials failed. See: retrainer job logs {failed[0]}"
            )
        )
    return work
