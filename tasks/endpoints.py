"""Steps: put the champion into service, and score a file through its batch endpoint."""

from collections.abc import Callable
from pathlib import Path

from retrainer.core.data.prediction_csv import check_destination, save_csv
from retrainer.core.deploying import rollout
from retrainer.core.deploying.batch_scoring import score_through_endpoint
from retrainer.core.formatting import counted
from retrainer.core.records import BatchResult, Connection, Deployed
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.step import step, this_run


def _describe(deployed: Deployed) -> str:
    served = [
        f"{each.name} serves version {each.version}" for each in (deployed.online, deployed.batch) if each
    ]
    return ", ".join(served) or "the spec has no endpoint"


@step("deploy", _describe)
def deploy(connection: Connection, spec: Spec) -> Deployed:
    return rollout.deploy(workspace_of(connection), spec, this_run())


@step(
    "score rows",
    lambda result: f"{counted(result.rows, 'row')} by version {result.version}, in {result.path}",
)
def score_rows(
    connection: Connection,
    spec: Spec,
    data: Path | str,
    output: Path,
    force: bool = False,
    starting: Callable[[str], None] = lambda _: None,
) -> BatchResult:
    """A Path is on this machine, and text is in Azure. `starting` is told the name of any job."""
    check_destination(output, spec, data)
    with score_through_endpoint(workspace_of(connection), spec, data, this_run(force=force), starting) as (
        table,
        model,
    ):
        return BatchResult(path=output.absolute(), rows=save_csv(table, output), version=model.version)
