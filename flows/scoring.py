"""Batch scoring: the flow to call, and the one behind its deployment."""

from datetime import UTC
from pathlib import Path

from prefect import flow
from prefect.client.schemas.objects import FlowRun
from prefect.runtime import flow_run

from retrainer.core.deploying.batch_scoring import data_named
from retrainer.core.errors import UsageError, explained
from retrainer.core.records import BatchResult
from retrainer.core.report.notifications import SCORING
from retrainer.core.spec import Spec, load_spec
from retrainer.core.workspace.state_folder import connection_for
from retrainer.flows.unattended import served_spec, unattended
from retrainer.tasks import score_rows
from retrainer.tasks.runtime.cancellation import cancel_batch_job_on_cancel
from retrainer.tasks.runtime.flush_task_runs import flush_task_runs
from retrainer.tasks.runtime.resume_flow_run import JOB_LABEL
from retrainer.tasks.runtime.run_guard import notify_on_failure


@flow(name="score-batch", persist_result=False)
def score_batch(
    spec: str | Path = "retrainer.yaml",
    data: str | Path | None = None,
    output: str | Path | None = None,
    force: bool = False,
    workspace: str | None = None,
) -> BatchResult:
    """Score rows with the champion, through the spec's batch endpoint.

    Args:
        spec: The spec file.
        data: A file, a folder, a glob or an azureml: folder, in place of deploy.batch.input.
        output: The file to write, in place of a new one in deploy.batch.output.
        force: Start a new job even if one has scored this already.
        workspace: Use this workspace in place of the spec's.

    Returns:
        The file of predictions, its number of rows, and the version of the model that scored them.

    Raises:
        RetrainerError: There is nothing to score or no champion, or the batch job failed.
    """
    with explained():
        given = (data_named(data) if data else None, Path(output) if output else None)
        return _score(load_spec(spec, (), workspace), *given, force)


@flow(name="score-batch", persist_result=False)
def score_batch_unattended(force: bool = False) -> BatchResult:
    """Score the spec's batch input with the champion.

    Args:
        force: Start a new job even if one has scored this already.
    """

    def work(run: FlowRun) -> BatchResult:
        spec = served_spec(doing=SCORING)
        with cancel_batch_job_on_cancel(spec):
            # A run that is resumed has had its new job.
            return _score(spec, None, None, force and not run.labels.get(JOB_LABEL))

    return unattended(work)


def _score(spec: Spec, data: Path | str | None, output: Path | None, force: bool) -> BatchResult:
    with notify_on_failure(spec.name, spec.notify, SCORING), flush_task_runs():
        if batch := spec.deploy.batch:
            data, output = (
                data or batch.input,
                output or (batch.output and _new_file(spec.name, batch.output)),
            )
        if (data is None and not spec.forecasting) or output is None:
            raise UsageError(
                f"{spec.file.name} does not say what to score, or where to write.",
                "Set deploy.batch.input and deploy.batch.output.",
            )
        return score_rows(connection_for(spec), spec, data, output, force)


def _new_file(name: str, folder: Path) -> Path:
    """The same for each process of one run, so that a resumed run leaves one file."""
    folder.mkdir(parents=True, exist_ok=True)
    due = flow_run.scheduled_start_time.astimezone(UTC)
    return folder / f"{name}-{due:%Y%m%dT%H%M%SZ}-{str(flow_run.id)[-8:]}.csv"
