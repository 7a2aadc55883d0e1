"""Finds out, as a forked script runs, whether it would have done the same in a fresh process.

A fork differs where the script imports a library that is already loaded: that library has been found, and
has read its settings. So each such import checks that the script has changed neither.
"""

import builtins
import functools
import importlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

# Scripts set these with their seeds, and no library reads them as it is imported.
_NOT_READ_AT_IMPORT = frozenset({"PYTHONHASHSEED", "CUBLAS_WORKSPACE_CONFIG", "CUDA_VISIBLE_DEVICES"})
# These set variables for their own use, such as MLflow's current run and the PATH to XGBoost's library.
_OWN_VARIABLES = frozenset({"mlflow", "joblib", "torch", "xgboost"})
# Of a fork's CPU time. So early, starting again costs less than the risk of having to after the training.
_EARLY_SECONDS = 1


class ImportWatch:
    """Made in a fork before its script starts. `give_up` gets the reason, and ends the fork."""

    def __init__(self, give_up: Callable[[str], object]) -> None:
        self._give_up = give_up
        self._path, self._variables = list(sys.path), dict(os.environ)
        self._loaded = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        # A fresh process would have these loaded too.
        self._imported: set[str] = set()
        self._changed: str | None = None
        self._pid = os.getpid()

    def start(self) -> None:
        sys.addaudithook(self._hear)
        # No audit event tells of importing a module that is loaded.
        builtins.__import__ = self._watching(builtins.__import__)
        importlib.import_module = self._watching(importlib.import_module)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Every way to change a variable from Python ends in one of these two events."""
        if event != "os.putenv" and event != "os.unsetenv":
            return
        name, *value = map(os.fsdecode, arguments)
        if name in _NOT_READ_AT_IMPORT or self._variables.get(name) == next(iter(value), None):
            return
        if _caller() not in _OWN_VARIABLES:
            self._changed = self._changed or name
            # A child's clock starts at zero, however long the script has run.
            if os.getpid() == self._pid and sum(os.times()[:4]) < _EARLY_SECONDS:
                self._give_up(f"the code sets {name}")

    def _watching(self, load: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(load)
        def watched(name: str, *args: Any, **kwargs: Any) -> Any:
            # The last argument of __import__ is the level of a relative import.
            is_relative = kwargs.get("level") or any(args[3:])
            package = name.partition(".")[0]
            is_first = package in self._loaded and package not in self._imported and not is_relative
            # What a loaded library imports for itself is part of importing that library.
            if is_first and _caller() not in self._loaded:
                self._imported.add(package)
                if difference := self._difference(package):
                    self._give_up(difference)
            return load(name, *args, **kwargs)

        return watched

    def _difference(self, package: str) -> str | None:
        if self._changed and package not in sys.stdlib_module_names:
            return f"the code sets {self._changed} before it imports {package}"
        # The script's folder, any that it has added, and the one that pip installs into.
        last = max((n for n, folder in enumerate(sys.path) if folder in self._path), default=len(sys.path))
        ahead = [str(folder) for folder in sys.path[:last] if folder not in self._path]
        if hidden := self._loaded.intersection(each.name for each in pkgutil.iter_modules(ahead)):
            return f"the code brings its own {min(hidden)}, which a fork has already imported"
        return None


def _caller() -> str | None:
    """The package whose code is running, looking past this module and the standard library."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = str(frame.f_globals.get("__name__"))
        if module != __name__ and (package := module.partition(".")[0]) not in sys.stdlib_module_names:
            return package
    return None
