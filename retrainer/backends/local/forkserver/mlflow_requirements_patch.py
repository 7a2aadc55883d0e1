"""Lets the jobs of one script share a model's requirements, which MLflow infers in a fresh process."""

import functools
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from retrainer.backends.local.forkserver.interpreter import modules_from
from retrainer.backends.local.state.locks import locked
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.hashing import digest

# Each names the modules of the classes in it, uncompressed.
_READABLE = ("model.pkl", "model.skops")
_MOST_BYTES = 30 << 20


def share_inferences(folder: Path, code: Path) -> None:
    """Among scikit-learn models made of the same packages, and of nothing in `code`."""
    # Imported here because MLflow is slow to load.
    import mlflow.models

    infer: Any = mlflow.models.infer_pip_requirements

    @functools.wraps(infer)
    def shared(model_uri: Any, flavor: str, *args: Any, **kwargs: Any) -> Any:
        if flavor != "sklearn" or not (packages := _packages_in(Path(model_uri), code)):
            return infer(model_uri, flavor, *args, **kwargs)
        # By name and version, since each job has an overlay of its own that it may install into.
        installed = [each.name for path in sys.path for each in sorted(Path(path).glob("*.dist-info"))]
        known = folder / f"{digest([installed, packages, repr(args), repr(kwargs)])}.json"
        with locked(known.with_suffix(".lock")):
            with suppress(FileNotFoundError, ValueError):
                return json.loads(known.read_bytes())
            write_atomically(known, json.dumps(found := infer(model_uri, flavor, *args, **kwargs)))
        return found

    # A user's script makes the call that saves, so no argument of ours can reach it.
    mlflow.models.infer_pip_requirements = shared


def _packages_in(model: Path, code: Path) -> list[str]:
    files = [model] if model.name in _READABLE else [model / name for name in _READABLE]
    file = next((each for each in files if each.is_file() and each.stat().st_size < _MOST_BYTES), None)
    if file is None:
        return []
    content = file.read_bytes()
    # A class or function of the script's own is stored as code, which may import anything.
    if b"__main__" in content:
        return []
    loaded = {name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names
    named = {name for name in loaded if any(mark in content for mark in _marks(name.encode()))}
    # So may each module of the job's code.
    return [] if any(name.partition(".")[0] in named for name in modules_from(code)) else sorted(named)


def _marks(name: bytes) -> tuple[bytes, ...]:
    """As the start of a module's name, as a whole string in a pickle, and as one in JSON."""
    return name + b".", bytes([len(name) % 256]) + name, b'"' + name + b'"'
