"""Saves an MLflow model that loads without this package."""

import hashlib
import importlib.metadata
import importlib.util
import logging
import sys
import tempfile
from collections.abc import Sequence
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


def save_model(model: Any, folder: Path, metadata: dict[str, Any], needs: Sequence[str] = ()) -> None:
    """`needs` holds the requirements that this model has beyond the usual ones."""
    # Its warning is about loading strangers' pickles.
    logging.getLogger("mlflow.sklearn").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, _package())
        code.mkdir()
        for source in _PORTABLE.glob("*.py"):
            (code / source.name).write_bytes(source.read_bytes())
        # No signature: an integer one refuses a blank, and a double one refuses whole numbers.
        mlflow.sklearn.save_model(
            model,
            str(folder),
            code_paths=[str(code)],
            serialization_format="cloudpickle",
            pip_requirements=[
                *(f"{name}=={importlib.metadata.version(name)}" for name in _REQUIREMENTS),
                *needs,
            ],
            metadata=metadata,
        )
