"""Collects what a command left behind."""

import shutil
from collections.abc import Callable
from pathlib import Path

from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.core.base.atomic_files import sync_folder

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
