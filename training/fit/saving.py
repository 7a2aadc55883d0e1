"""Saves an MLflow model that loads without this package."""

import hashlib
import importlib.metadata
import importlib.util
import logging
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import mlflow.sklearn

_PORTABLE = Path(__file__).parents[1] / "portable"
_REQUIREMENTS = ("cloudpickle", "numpy", "pandas", "scikit-learn", "scipy")


@cache
def _package() -> str:
    """The name holds a hash, so models saved by different releases can be loaded side by side."""
    sources = b"".join(path.read_bytes() for path in sorted(_PORTABLE.glob("*.py")))
    name = f"retrainer_rows_{hashlib.sha256(sources).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, _PORTABLE / "__init__.py")
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def portable(module: str) -> ModuleType:
    """A module of `portable`, imported under the name that its copy in the model has."""
    return importlib.import_module(f"{_package()}.{module}")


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
        _package(): {file.name: file.read_bytes() for file in _PORTABLE.glob("*.py")},
        **(packages or {}),
    }
    usual = [f"{name}=={importlib.metadata.version(name)}" for name in _REQUIREMENTS]
    with tempfile.TemporaryDirectory() as scratch:
        for package, files in carried.items():
            for name, content in {**files, "__init__.py": b""}.items():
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
