"""Collects what a command left behind."""

import shutil
from collections.abc import Callable
from pathlib import Path

from retrainer.backends.local.state.checksums import seal
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.atomic_files import sync_folder
from retrainer.core.code.model_modules import add_modules, modules_of
from retrainer.core.code.prepared_model import with_preparation, write_steps
from retrainer.core.records import JobRequest

_MODEL_FILE = "MLmodel"


def gather_model(folder: JobFolder, logged: Callable[[], list[Path]]) -> bool:
    """Puts the model at outputs/model, from wherever the script left it. False if there is none."""
    destination = folder.outputs / "model"
    found = (
        _model_in(destination)
        or _model_in(folder.work / "outputs" / "model")
        or next(filter(None, map(_model_in, logged())), None)
    )
    if found is None:
        return False
    # A link may lead into the working directory, which is about to go.
    if found == destination and not any(path.is_symlink() for path in (found, *found.rglob("*"))):
        return True
    copy = shutil.copytree(found, folder.inputs / "model")
    if found.resolve().is_relative_to(folder.path):
        shutil.rmtree(found, ignore_errors=True)
    if destination.is_symlink():
        destination.unlink()
    shutil.rmtree(destination, ignore_errors=True)
    copy.rename(destination)
    folder.inputs.rmdir()
    return True


def gather_pipeline_model(layout: Layout, folder: JobFolder, request: JobRequest, output: Path) -> bool:
    """Copies the model in a step's `output` to the pipeline's own. False if there is none."""
    if (found := _model_in(output)) is None:
        return False
    model, saver = shutil.copytree(found, folder.outputs / "model"), request.model_step
    add_modules(model, modules_of(layout.code / saver.code, saver.command))
    if request.graph and request.graph.prepare:
        write_steps(folder.work, request.graph, layout.code.joinpath)
        with_preparation(model, folder.work)
    keep_outputs(folder)
    seal(layout, model)
    return True


def keep_outputs(folder: JobFolder) -> None:
    """As on Azure, ./outputs is kept and the rest of the working directory is not."""
    kept = folder.work / "outputs"
    if kept.is_dir() and not kept.is_symlink() and any(kept.iterdir()):
        # A sweep's best trial runs twice.
        shutil.rmtree(folder.outputs / "files", ignore_errors=True)
        kept.rename(folder.outputs / "files")
    shutil.rmtree(folder.work, ignore_errors=True)
    sync_folder(folder.outputs)


def _model_in(folder: Path) -> Path | None:
    """The MLflow model in or under a folder; of several, the one saved last."""
    models = {path.parent for path in folder.rglob(_MODEL_FILE)}
    # MLflow 2 keeps a second MLmodel in a model's metadata folder.
    outermost = [model for model in models if not models.intersection(model.parents)]
    return max(outermost, key=lambda model: (model / _MODEL_FILE).stat().st_mtime_ns, default=None)
