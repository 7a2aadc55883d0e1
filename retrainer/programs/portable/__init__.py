"""The code that each saved model carries a copy of. It imports nothing from outside this folder.

Runs on Python 3.10, but for `cells`, which the scoring code uses too. A model's copy lacks this file.
"""

from __future__ import annotations

import hashlib
import importlib.util
import sys
from functools import lru_cache
from pathlib import Path
from types import ModuleType

_FOLDER = Path(__file__).parent


def carried_files() -> dict[str, bytes]:
    """Namespace packages, with no `__init__.py`.

    Models share the name, and a regular package would stay tied to the folder of the first model that a
    process loads, even once that folder is removed.
    """
    return {
        file.relative_to(_FOLDER).as_posix(): file.read_bytes() for file in sorted(_FOLDER.rglob("[!_]*.py"))
    }


@lru_cache
def package_name() -> str:
    """The name holds a hash, so models saved by different releases can be loaded side by side."""
    name = f"retrainer_rows_{hashlib.sha256(b''.join(carried_files().values())).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, __file__)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def portable(module: str) -> ModuleType:
    """A module of this folder, imported under the name that its copy in the model has."""
    return importlib.import_module(f"{package_name()}.{module}")
