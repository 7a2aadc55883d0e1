"""Saves an MLflow model that loads without this package."""

import importlib.metadata
import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlflow.sklearn

from ..portable import carried_files, package_name

_REQUIREMENTS = ("cloudpickle", "numpy", "pandas", "scikit-learn", "scipy")


def save_model(
    model: Any,
    folder: Path,
    metadata: dict[str, Any],
    needs: Sequence[str] = (),
    packages: Mapping[str, Mapping[str, bytes]] | None = None,
) -> None:
    """`needs` holds more requirements than the usual ones, and `packages` more code to carry."""
    # Its warning is about loading strangers' pickles.
    logging.getLogger("mlflow.sklearn").setLevel(logging.ERROR)
    carried = {
        package_name(): carried_files(),
        **{package: {**files, "__init__.py": b""} for package, files in (packages or {}).items()},
    }
    usual = [f"{name}=={importlib.metadata.version(name)}" for name in _REQUIREMENTS]
    with tempfile.TemporaryDirectory() as scratch:
        for package, files in carried.items():
            for name, content in files.items():
                (copy := Path(scratch, package, name)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
        # No signature: an integer one refuses a blank, and a double one refuses whole numbers.
        mlflow.sklearn.save_model(
            model,
            str(folder),
            code_paths=[str(Path(scratch, package)) for package in carried],
            serialization_format="cloudpickle",
            pip_requirements=list(dict.fromkeys([*usual, *needs])),
            metadata=metadata,
        )
