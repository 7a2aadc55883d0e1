"""Makes the paths and names in `aliases.py` import, with a DeprecationWarning."""

import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from retrainer.compat.aliases import ALIASES

_OLD_PARENTS = {old.rpartition(".")[0] for old in ALIASES if ":" not in old}
_WITH_OLD_NAMES = {old.partition(":")[0] for old in ALIASES if ":" in old}


def install() -> None:
    """Adds the finder to this interpreter, once."""
    if not any(isinstance(each, _Finder) for each in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in ALIASES:
            return ModuleSpec(name, _MovedLoader(), is_package=name in _OLD_PARENTS)  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path) if name in _WITH_OLD_NAMES else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _OldNamesLoader(name, spec.loader.path)
        return spec


class _OldNamesLoader(SourceFileLoader):
    """Loads a module that has kept its path, but not all of its names."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).setdefault("__getattr__", partial(_old_name, module.__name__))


class _MovedLoader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        _warn(module.__name__)
        import_module(ALIASES[module.__name__])

    def get_code(self, name: str) -> CodeType:
        """For `python -m`, by which a service that is still running starts its processes."""
        source = f"import runpy; runpy.run_module({ALIASES[name]!r}, run_name='__main__', alter_sys=True)"
        return compile(source, name, "exec")


class _MovedModule(ModuleType):
    """Stands for the module's successor, so that reading and patching through it reach the real one."""

    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}:{name}" in ALIASES:
            return _old_name(self.__name__, name, stacklevel=4)
        if name == "__all__":
            return [each for each in dir(self) if not each.startswith("_")]
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(ALIASES[self.__name__]), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, _MovedModule):
            # These come from the import system, and describe the old path.
            return super().__setattr__(name, value)
        module, attribute = self._successor_of(name)
        vars(self).setdefault("_unpatched", {}).setdefault(name, getattr(module, attribute, None))
        return setattr(module, attribute, value)

    def __delattr__(self, name: str) -> None:
        """A patch of a name that is not in this module's own dictionary is undone by deleting it."""
        if name not in (unpatched := vars(self).get("_unpatched", {})):
            raise AttributeError(name)
        setattr(*self._successor_of(name), unpatched.pop(name))

    def _successor_of(self, name: str) -> tuple[ModuleType, str]:
        new = ALIASES.get(f"{self.__name__}:{name}", f"{ALIASES[self.__name__]}:{name}")
        module, _, attribute = new.partition(":")
        return import_module(module), attribute

    def __dir__(self) -> list[str]:
        old = [each.partition(":")[2] for each in ALIASES if each.startswith(f"{self.__name__}:")]
        return [*dir(import_module(ALIASES[self.__name__])), *old]


def _old_name(module: str, name: str, stacklevel: int = 3) -> Any:
    if (old := f"{module}:{name}") not in ALIASES:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    _warn(old, stacklevel)
    successor, _, attribute = ALIASES[old].partition(":")
    return getattr(import_module(successor), attribute)


def _warn(old: str, stacklevel: int = 3) -> None:
    text = f"{old} has moved to {ALIASES[old]}.".replace(":", ".")
    warnings.warn(text, DeprecationWarning, stacklevel=stacklevel)
