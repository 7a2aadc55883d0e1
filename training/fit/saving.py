"""Saves a model, and finds the pretrained weights that it is to carry."""

from __future__ import annotations

import importlib.metadata
import logging
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlflow.sklearn

from ...common.errors import InputError
from ...common.files import PRETRAINED_FOLDER
from ...portable import carried_files, package_name
from ..catalog.pretrained import PATTERNS, files_in, name_hash

_REQUIREMENTS = ("cloudpickle", "numpy", "pandas", "scikit-learn", "scipy")


def check_empty(output: Path) -> None:
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is not an empty folder.", "Choose another --output.")


def pinned(names: Sequence[str]) -> tuple[str, ...]:
    """Without a build's own suffix, such as +cpu, which is not on PyPI."""
    return tuple(f"{name}=={importlib.metadata.version(name).partition('+')[0]}" for name in names)


def save_model(
    model: Any,
    folder: Path,
    metadata: dict[str, Any],
    needs: Sequence[str] = (),
    packages: Mapping[str, Mapping[str, bytes | Path]] | None = None,
) -> None:
    """As an MLflow model that loads without this package.

    `needs` holds more requirements than the usual ones, and `packages` more code to carry.
    """
    # Its warning is about loading strangers' pickles.
    logging.getLogger("mlflow.sklearn").setLevel(logging.ERROR)
    carried: dict[str, Mapping[str, bytes | Path]] = {
        package_name(): carried_files(),
        **{package: {**files, "__init__.py": b""} for package, files in (packages or {}).items()},
    }
    with tempfile.TemporaryDirectory() as scratch:
        for package, files in carried.items():
            for name, content in files.items():
                (copy := Path(scratch, package, name)).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, Path):
                    shutil.copyfile(content, copy)
                else:
                    copy.write_bytes(content)
        # No signature: an integer one refuses a blank, and a double one refuses whole numbers.
        mlflow.sklearn.save_model(
            model,
            str(folder),
            code_paths=[str(Path(scratch, package)) for package in carried],
            serialization_format="cloudpickle",
            pip_requirements=list(dict.fromkeys([*pinned(_REQUIREMENTS), *needs])),
            metadata=metadata,
        )


def pretrained_folder(name: str, revisions: Mapping[str, object]) -> Path:
    """Beside the job's code, or else in the hub's cache."""
    revision = str(revisions.get(name_hash(name), ""))[1:]
    folder = Path(__file__).parents[3] / PRETRAINED_FOLDER / revision
    if not (revision and folder.is_dir()):
        folder = _downloaded(name, revision)
    files_in(folder)
    return folder


def _downloaded(name: str, revision: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import snapshot_download

    repository, _, asked = name.partition("@")
    try:
        return Path(
            snapshot_download(repository, revision=revision or asked or None, allow_patterns=list(PATTERNS))
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} could not be downloaded from the Hugging Face hub ({type(error).__name__}).",
            "Let the compute reach the hub, or download the model and give its folder as model_name.",
        ) from error
