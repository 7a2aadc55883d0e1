"""Lays out what a command finds when it starts: code, inputs, outputs and variables."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from retrainer.backends.local.envs.overlay_venv import create_overlay
from retrainer.backends.local.envs.resolve import activation_env, python_of
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.packing import unpack
from retrainer.core.jobs.attempts import keeps_checkpoints
from retrainer.core.jobs.table import JOB_KINDS
from retrainer.core.records import JobRequest
from retrainer.core.spec.commands import CHECKPOINTS, variable_for
from retrainer.core.spec.sections.base import Scalar
from retrainer.programs.portable.cells.images import STORED_NAME


def stage_command(
    layout: Layout, request: JobRequest, folder: JobFolder, sampled: Mapping[str, Scalar], *, copy_code: bool
) -> dict[str, str]:
    """Returns the command's variables."""
    if copy_code:
        shutil.copytree(layout.code / request.code, folder.work)
    (folder.work / "outputs").mkdir(parents=True, exist_ok=True)
    folder.inputs.mkdir()
    values: dict[str, object] = {**_outputs(layout, request, folder)}
    values |= {
        f"inputs.{name}": value for name, value in {**request.inputs, **sampled, **request.settings}.items()
    }
    for name, asset in request.assets.items():
        unpack(layout, path := layout.asset(asset))
        if asset.kind == "images" and not request.bundled:
            path = _pictures_of(layout.asset(request.assets["data"]), path, folder.inputs / "data" / name)
        elif not request.bundled:
            # A script gets a copy: it can neither alter the version nor find the holdout beside it.
            (place := folder.inputs / "data" / name).mkdir(parents=True)
            copy = shutil.copytree if path.is_dir() else shutil.copyfile
            path = Path(copy(path, place / (asset.called or path.name)))
        # A job's artifacts are the folder that holds its ./outputs.
        values[f"inputs.{name}"] = path.parent if asset.kind == "artifacts" or asset.in_folder else path
    if request.is_job_file:
        values["name"] = "_".join(folder.path.relative_to(layout.jobs).parts[::2])
    variables = activation_env(layout, request.environment, folder.inputs / "bin")
    if not request.bundled:
        python = python_of(layout, request.environment)
        variables = create_overlay(python, request.environment, folder.inputs / "environment", variables)
    return (
        variables
        | request.environment_variables
        | {variable_for(reference): str(value) for reference, value in values.items()}
        | {f"AZUREML_SWEEP_{name}": str(value) for name, value in sampled.items()}
    )


def _pictures_of(rows: Path, store: Path, place: Path) -> Path:
    """Copies of those that the rows name, and no others."""
    place.mkdir(parents=True)
    with rows.open(encoding="utf-8") as lines:
        for name in {found[0] for line in lines for found in STORED_NAME.finditer(line)}:
            with suppress(FileNotFoundError):
                shutil.copyfile(store / name, place / name)
    return place


def _outputs(layout: Layout, request: JobRequest, folder: JobFolder) -> dict[str, Path]:
    folder.outputs.mkdir(parents=True, exist_ok=True)
    if request.is_job_file:
        paths = {f"outputs.{name}": folder.named_output(name, kind) for name, kind in request.outputs.items()}
        for path, kind in zip(paths.values(), request.outputs.values(), strict=True):
            (path.parent if kind == "uri_file" else path).mkdir(parents=True)
        return paths
    name = str(JOB_KINDS[request.step].output)
    paths = {f"outputs.{name}": folder.outputs / name}
    if keeps_checkpoints(request):
        paths[CHECKPOINTS] = layout.checkpoints / (request.checkpoints or folder.path.name)
    for path in paths.values():
        path.mkdir(parents=True, exist_ok=True)
    return paths
