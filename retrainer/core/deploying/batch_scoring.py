"""Scores a file through the batch endpoint, once that follows the champion."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from retrainer.core.deploying.predictions_file import rows_to_score
from retrainer.core.deploying.rollout import deploy
from retrainer.core.errors import UsageError
from retrainer.core.records import ModelVersion, Run
from retrainer.core.spec import Spec
from retrainer.core.spec.references import asset_reference, datastore_path
from retrainer.core.workspace.endpoints import BatchRequest
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.common.errors import listed
from retrainer.programs.portable.cells.canonical import name_key


def data_named(given: Path | str) -> Path | str:
    """A Path for what is on this machine, and text for what is in Azure."""
    if not (isinstance(given, str) and given.startswith("azureml:")):
        return Path(given)
    if not (asset_reference(given) or datastore_path(given)):
        raise UsageError(
            f"{given} names nothing in Azure.",
            "Write azureml:NAME@latest, azureml:NAME:VERSION or azureml://datastores/NAME/paths/PATH.",
        )
    return given


@contextmanager
def score_through_endpoint(
    workspace: Workspace,
    spec: Spec,
    data: Path | str | None,
    run: Run,
    starting: Callable[[str], None] = lambda _: None,
    keep: Sequence[str] = (),
) -> Iterator[tuple[Path, ModelVersion]]:
    """The table of predictions, which lasts as long as the block, and the version that made it."""
    if spec.deploy.batch is None:
        raise UsageError(f"{spec.file.name} has no batch endpoint.", "Add `deploy: {batch: true}` to it.")
    known = set(map(name_key, spec.deploy.batch.keep))
    if isinstance(data, str) and (others := [name for name in keep if name_key(name) not in known]):
        raise UsageError(
            f"The data is in Azure, where only the deployment can copy {listed(others)}.",
            "Add it to deploy.batch.keep.",
        )
    with workspace.in_use(), tempfile.TemporaryDirectory() as scratch:
        serving = deploy(workspace, spec, run, ["batch"]).batch
        assert serving is not None
        model = next(each for each in workspace.models.versions(spec.name) if each.version == serving.version)
        table = Path(scratch, "predictions.csv")
        with rows_to_score(workspace, spec, model, data, keep or spec.deploy.batch.keep, table) as rows:
            workspace.batch.score(
                BatchRequest(spec, serving.deployment, model, rows, table, run.force, starting)
            )
        yield table, model
