"""Steps: put the champion into service, and score a file through its batch endpoint."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from retrainer.core.base.events import LifecycleStep
from retrainer.core.data.sql.snapshot import with_snapshot
from retrainer.core.deploying import rollout
from retrainer.core.deploying.batch_scoring import score_through_endpoint
from retrainer.core.deploying.predictions_file import check_destination, save_csv
from retrainer.core.records import BatchResult, Connection, Deployed
from retrainer.core.records.formatting import counted
from retrainer.core.spec import Spec
from retrainer.tasks.runtime.blocks import read_secret
from retrainer.tasks.runtime.cancellation import cancel_batch_job_on_cancel
from retrainer.tasks.runtime.resume_flow_run import JOB_LABEL, resumable_run, set_labels
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.step import step


def _describe(deployed: Deployed) -> str:
    served = [
        f"{each.name} serves version {each.version}" for each in (deployed.online, deployed.batch) if each
    ]
    return ", ".join(served) or "the spec has no endpoint"


@step(LifecycleStep.DEPLOY, _describe)
def deploy(connection: Connection, spec: Spec) -> Deployed:
    """Make the spec's endpoints serve the champion. Endpoints that already do are left alone.

    Args:
        connection: The result of `connect`.
        spec: The spec.

    Returns:
        The online and the batch endpoint. Each is None if the spec has none.

    Raises:
        UsageError: There is no champion yet.
        RetrainerError: The new deployment failed, or did not answer as the model did at the gate.
    """
    with open_run(connection, spec) as (workspace, run):
        return rollout.deploy(workspace, spec, run)


@step(
    "score rows",
    lambda result: f"{counted(result.rows, 'row')} by version {result.version}, in {result.path}",
)
def score_rows(
    connection: Connection,
    spec: Spec,
    data: Path | str | None,
    output: Path,
    force: bool = False,
    starting: Callable[[str], None] = lambda _: None,
) -> BatchResult:
    """Score a table with the champion, through the spec's batch endpoint, and write the predictions as CSV.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        data: A Path for a file, folder or glob on this machine, or text for a folder in Azure. For a
            forecast, None asks for the next horizon.
        output: The file to write.
        force: Start a new job even if one has done this work.
        starting: Called with the name of the batch job, if the workspace uses one.

    Returns:
        The file, its number of rows, and the version of the model that scored them.

    Raises:
        UsageError: The spec has no batch endpoint, or the data lacks a column that the model needs.
        JobError: The batch job failed or was cancelled.
    """

    def on_start(job: str) -> None:
        if flow_run := resumable_run():
            set_labels(flow_run, {JOB_LABEL: job})
        starting(job)

    check_destination(output, spec, data)
    with (
        open_run(connection, spec, force) as (workspace, run),
        cancel_batch_job_on_cancel(spec),
        with_snapshot(spec, read_secret) if spec.forecasting else nullcontext(spec) as spec,
        score_through_endpoint(workspace, spec, data, run, on_start) as (table, model),
    ):
        return BatchResult(path=output.absolute(), rows=save_csv(table, output), version=model.version)
