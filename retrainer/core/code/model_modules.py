"""Puts the modules that a script's model needs into that model, as MLflow's `code_paths` would."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.credentials import refuse_credentials
from retrainer.core.code.local_imports import imported_files, named_files
from retrainer.core.code.needed_modules import needed_files
from retrainer.programs.common.files import FEATURES_FOLDER, MANIFEST_FILE, MODEL_FOLDER, STEPS_FOLDER


def named_scripts(files: Iterable[str], command: str) -> list[str]:
    """The Python files that the command names, by path or as a module."""
    words = set(re.findall(r"[\w./-]+", command))
    names = {*words, *(f"{word.replace('.', '/')}{end}.py" for word in words for end in ("", "/__main__"))}
    return [name for name in files if name.endswith(".py") and Path(name) in set(map(Path, names))]


def modules_of(code: Path, command: str) -> dict[str, Path]:
    """By their paths in a model's code folder. `code` is a job's snapshot, which holds no data."""
    sources = sorted(code.rglob("*.py"))
    named = named_scripts([each.relative_to(code).as_posix() for each in sources], command)
    # A shell script may start any of them.
    scripts = [code / name for name in named] or list(sources)
    # MLflow also takes a model as the path of a Python file.
    scripts += [each for script in scripts for each in named_files(script, lambda file: file.suffix == ".py")]
    roots = [*(script.parent for script in scripts), code]
    if "PYTHONPATH" in command or any(b"sys.path" in each.read_bytes() for each in scripts):
        roots += [folder for each in sources for folder in each.parents if folder.is_relative_to(code)]
    found = imported_files(scripts, list(dict.fromkeys(roots)), lambda _: True)
    found |= {file: root for module, root in found.items() for file in named_files(module, lambda _: True)}
    return {file.relative_to(root).as_posix(): file for file, root in found.items()}


def add_modules(model: Path, modules: Mapping[str, Path]) -> None:
    """Adds those that the model needs. Raises UsageError if one of them holds a credential.

    What the script itself has put there stays. A description that MLflow could not read is left alone.
    """
    try:
        described = yaml.safe_load((model / "MLmodel").read_bytes())
        flavors = list(described["flavors"].values())
        folder = str(described["flavors"]["python_function"].get("code") or "code")
        loader = str(described["flavors"]["python_function"].get("loader_module"))
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        return
    if not (model / folder).resolve().is_relative_to(model.resolve()):
        return
    with tempfile.TemporaryDirectory() as scratch:
        _copy(modules, offered := Path(scratch))
        needed = needed_files(model, offered, loader)
        carried = {name: file for name, file in modules.items() if offered / name in needed}
    if not carried:
        return
    refuse_credentials(carried)
    _copy(carried, model / folder)
    for flavor in flavors:
        flavor["code"] = flavor.get("code") or folder
    write_atomically(model / "MLmodel", yaml.safe_dump(described))


def _copy(files: Mapping[str, Path], folder: Path) -> None:
    for name, file in files.items():
        if not (copy := folder / name).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def files_carried(model: Path, *, bundled: bool) -> list[str]:
    """The user's own files in a model: a script's modules, a feature function's, or prepare steps."""
    folders = list(model.glob(f"code/{FEATURES_FOLDER}_*" if bundled else "code"))
    if (model / MANIFEST_FILE).exists():
        folders = [model / STEPS_FOLDER, model / MODEL_FOLDER / "code"]
    found = ((each.relative_to(folder), each) for folder in folders for each in folder.rglob("*"))
    return sorted(
        name.as_posix()
        for name, each in found
        if each.is_file() and each.stat().st_size and each.suffix != ".pyc"
    )
