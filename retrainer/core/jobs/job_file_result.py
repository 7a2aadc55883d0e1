"""Follows a job that was submitted by itself, and says what came of it."""

from pathlib import Path

from retrainer.core.checks.sweep import sweep_warnings, unreached_warnings, warn_of_idle_policy
from retrainer.core.evaluation.challenger import winner
from retrainer.core.jobs.job_file_submit import sweep_of
from retrainer.core.jobs.logs import Log
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Record, Status, Work
from retrainer.core.result import TrialSummary, trials_of
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.workspace import Jobs


class JobResult(Record):
    """What `submit` returns.

    Attributes:
        name: The job's name.
        status: `queued`, `running` or `completed`.
        reused: The same job had been submitted before, so none was started.
        run_id: Its MLflow run.
        url: Its page in Azure ML Studio.
        metrics: The last value of each logged metric. For a sweep, the best trial's primary metric.
        outputs: Where each output of the job, or of the best trial, is. `default` is its ./outputs.
        trials: For a sweep, its trials.
    """

    name: str
    status: Status
    reused: bool
    run_id: str | None
    url: str | None
    metrics: dict[str, float | None]
    outputs: dict[str, str]
    trials: tuple[TrialSummary, ...]


def warnings_about(file: Submission) -> list[str]:
    """For a sweep that is valid, but will not do what was meant."""
    if not (file.job and (sweep := sweep_of(file.job))):
        return []
    code = file.job.runs.code if isinstance(file.job.runs.code, Path) else None
    return sweep_warnings(sweep) + unreached_warnings(
        sweep.search_space, file.job.script, code, "search_space"
    )


def follow(jobs: Jobs, work: Work) -> Work:
    if work.job.status == "completed":
        Log(jobs, work.job.name).relay(to_the_end=True)
    work = wait_for_job(jobs, work)
    if work.request.sweep and (best := winner(work.job.trials, work.request.sweep)):
        warn_of_idle_policy(jobs, work.request, best.name, best.run_id)
    return work


def result_of(jobs: Jobs, work: Work) -> JobResult:
    job, sweep = work.job, work.request.sweep
    best = winner(job.trials, sweep) if sweep else None
    return JobResult(
        **job.model_dump(include={"name", "status", "run_id", "url"}),
        reused=work.reused,
        metrics={sweep.metric: best.score} if sweep and best else job.metrics,
        outputs=jobs.outputs((best or job).name, work.request) if job.status == "completed" else {},
        trials=tuple(trials_of(work)),
    )
