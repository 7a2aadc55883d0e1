"""Imports the code that a saved model carries with it."""

import hashlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

PORTABLE = Path(__file__).parents[1] / "portable"


@cache
def package_name() -> str:
    """The name holds a hash, so models saved by different releases can be loaded side by side."""
    sources = b"".join(path.read_bytes() for path in sorted(PORTABLE.glob("*.py")))
    name = f"retrainer_rows_{hashlib.sha256(sources).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, PORTABLE / "__init__.py")
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def portable(module: str) -> ModuleType:
    """A module of `portable`, imported under the name that its copy in the model has."""
    return importlib.import_module(f"{package_name()}.{module}")
