"""The files of a spec's feature function. They are read here, and run only in jobs."""

import ast
from pathlib import Path

from retrainer.core.base.credentials import refuse_credentials
from retrainer.core.code.local_imports import imported_files, named_files
from retrainer.core.errors import UsageError
from retrainer.core.spec import Spec
from retrainer.programs.common.files import FEATURES_FOLDER


def feature_files(spec: Spec) -> dict[str, Path]:
    """By their paths in a job's code: the function's own file first, then all that it imports or names."""
    if spec.data.features is None:
        return {}
    name, _, function = spec.data.features.rpartition(":")
    if not (file := (spec.file.parent / name).resolve()).is_file():
        raise UsageError(f"data.features names {file}, which does not exist.", "It is relative to the spec.")
    try:
        ast.parse(source := file.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{file.name} is not valid Python: {error}.", "Correct it.") from None
    if function.encode() not in source:
        raise UsageError(f"{file.name} has no function {function!r}.", "Check data.features.")
    # It may import from beside itself, from the top of its package, or from the spec's folder.
    top = next(each for each in file.parents if not (each / "__init__.py").exists())
    top = (
        min(top, home, key=lambda each: len(each.parts))
        if file.is_relative_to(home := spec.file.parent.resolve())
        else top
    )
    roots, data = (
        [each for each in file.parents if each.is_relative_to(top)],
        [each.resolve() for each in spec.not_code],
    )

    def allowed(path: Path) -> bool:
        return not any(path.resolve().is_relative_to(each) for each in data)

    packages = [init for each in roots[:-1] if (init := each / "__init__.py").exists()]
    modules = [
        file,
        *packages,
        *imported_files([file, *packages], roots, lambda each: each.is_relative_to(top)),
    ]
    files = [*modules, *(each for module in modules for each in named_files(module, allowed))]
    refuse_credentials(found := {each.relative_to(top).as_posix(): each for each in files})
    return {f"{FEATURES_FOLDER}/{name}": each for name, each in found.items()}


def feature_entry(spec: Spec) -> str:
    """The file and the function, as a job is told of them."""
    return f"{next(iter(feature_files(spec)))}:{str(spec.data.features).rpartition(':')[2]}"
