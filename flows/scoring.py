"""Batch scoring: the flow to call, and the one behind its deployment."""

from collections.abc import Callable
from datetime import UTC
from pathlib import Path

from prefect import flow
from prefect.client.schemas.objects import FlowRun
from prefect.runtime import flow_run

from retrainer.core.deploying.batch_scoring import data_named
from retrainer.core.errors import UsageError, explained
from retrainer.core.notifications import SCORING
from retrainer.core.records import BatchResult
from retrainer.core.spec import Spec, load_spec
from retrainer.core.system.state_dir import connection_for
from retrainer.flows.failure_notifications import notify_on_failure
from retrainer.flows.flush_task_runs import flush_task_runs
from retrainer.flows.unattended import served_spec, unattended
from retrainer.tasks import score_rows
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.cancellation import at_cancel
from retrainer.tasks.runtime.resume import JOB_LABEL, set_labels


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
    """
    with explained():
        given = (data_named(data) if data else None, Path(output) if output else None)
        return _scored(load_spec(spec, (), workspace), *given, force)


@flow(name="score-batch", persist_result=False)
def score_batch_unattended(force: bool = False) -> BatchResult:
    """Score the spec's batch input with the champion.

    Args:
        force: Start a new job even if one has scored this already.
    """

    def work(run: FlowRun) -> BatchResult:
        spec, jobs = served_spec(doing=SCORING), list[str]()

        def starting(job: str) -> None:
            jobs.append(job)
            set_labels(run, {JOB_LABEL: job})

        def stop() -> None:
            if jobs:
                workspace_of(connection_for(spec)).batch.cancel(jobs[-1])

        with at_cancel(stop):
            # A run that is resumed has had its new job.
            return _scored(spec, None, None, force and not run.labels.get(JOB_LABEL), starting)

    return unattended(work)


def _scored(
    spec: Spec,
    data: Path | str | None,
    output: Path | None,
    force: bool,
    starting: Callable[[str], None] = lambda _: None,
) -> BatchResult:
    with notify_on_failure(spec.name, spec.notify, SCORING), flush_task_runs():
        if batch := spec.deploy.batch:
            data, output = (
                data or batch.input,
                output or (batch.output and _new_file(spec.name, batch.output)),
            )
        if data is None or output is None:
            raise UsageError(
                f"{spec.file.name} does not say what to score, or where to write.",
                "Set deploy.batch.input and deploy.batch.output.",
            )
        return score_rows(connection_for(spec), spec, data, output, force, starting)


def _new_file(name: str, folder: Path) -> Path:
    """The same for each process of one run, so that a resumed run leaves one file."""
    folder.mkdir(parents=True, exist_ok=True)
    due = flow_run.scheduled_start_time.astimezone(UTC)
    return folder / f"{name}-{due:%Y%m%dT%H%M%SZ}-{str(flow_run.id)[-8:]}.csv"
