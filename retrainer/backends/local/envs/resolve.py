"""The current interpreter when it has the packages, else an environment built once per content."""

import os
import platform
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from retrainer.backends.local.envs.build import build, installed_in
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.base.hashing import digest
from retrainer.core.code.dependencies import conda_parts, conda_specifier, pip_name
from retrainer.core.records import Environment, Packages

# Written last: a folder without it is an unfinished build.
_BUILT_AGAIN = "The environment is built again."
_RECORD_FILE = "environment.json"
_LOCATION_FILE = "location"
# On conda-forge these are programs, and on PyPI something else.
_NOT_THE_SAME_ON_PYPI = frozenset({"graphviz", "ffmpeg", "git", "nodejs"})


def preview_environment(layout: Layout, packages: Packages) -> Environment | None:
    if _satisfied_here(packages):
        installed = {name: metadata.version(name) for name in _names(packages) + _support(packages)}
        return _record(packages, None, platform.python_version(), installed)
    return _cached(layout, _content_hash(packages))


def ensure_environment(layout: Layout, packages: Packages) -> Environment:
    if found := preview_environment(layout, packages):
        return found
    version = _content_hash(packages)
    folder = layout.environments / version
    with locked(layout.lock(f"environment-{version}")) as lock:
        if found := _cached(layout, version):
            return found
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # In place, since a conda environment cannot be moved.
        build(packages, folder, lock)
        environment = _record(packages, version, *installed_in(folder))
        write_atomically(folder / _LOCATION_FILE, str(folder))
        write_atomically(folder / _RECORD_FILE, environment.model_dump_json(indent=2))
    return environment.model_copy(update={"reused": False})


def restore_environment(layout: Layout, environment: Environment) -> Environment:
    """The environment itself if it is still here, else one with its packages at the same versions."""
    cached = _cached(layout, environment.version) if environment.built else None
    if cached and cached.resolved == environment.resolved:
        return cached
    return ensure_environment(layout, pinned_packages(environment))


def environment_versions(environment: Environment) -> set[str]:
    """The built environments that `restore_environment` may use for this one."""
    return {environment.version, _content_hash(pinned_packages(environment))}


def pinned_packages(environment: Environment) -> Packages:
    packages, versions = environment.packages, environment.resolved | environment.resolved_support

    def pin(line: str) -> str:
        requirement = _requirement(line)
        if requirement is None or requirement.url or requirement.name not in versions:
            return line
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        # Without a label such as +cpu, which only some indexes have. The pin still matches that build.
        return f"{requirement.name}{extras}=={versions[requirement.name].partition('+')[0]}"

    conda = [(line, canonicalize_name(conda_parts(line)[0])) for line in packages.conda]
    return packages.model_copy(
        update={
            "python": "=" + ".".join(environment.python.split(".")[:2]),
            "conda": tuple(
                f"{conda_parts(line)[0]}=={versions[name]}" if name in versions else line
                for line, name in conda
            ),
            "pip": tuple(map(pin, packages.pip)),
            "support": tuple(map(pin, packages.support)),
        }
    )


def python_of(layout: Layout, environment: Environment) -> Path:
    return (
        layout.environments / environment.version / "env/bin/python"
        if environment.built
        else Path(sys.executable)
    )


def inherited_env(withheld: Collection[str] = ()) -> dict[str, str]:
    """This process's variables, without the flow's own settings and those that are `withheld`."""
    return {
        k: v for k, v in os.environ.items() if not (k.startswith(("PREFECT_", "MLFLOW_")) or k in withheld)
    }


def activation_env(layout: Layout, environment: Environment, scratch: Path) -> dict[str, str]:
    """The inherited variables, with `python` meaning the environment's."""
    variables = inherited_env(layout.withheld_env)
    python = python_of(layout, environment)
    folders = [str(python.parent), variables.get("PATH", os.defpath)]
    beside = python.with_name("python")
    if not beside.exists() or not beside.samefile(python):
        # A system interpreter may be called only python3.
        scratch.mkdir(parents=True, exist_ok=True)
        (scratch / "python").symlink_to(python)
        folders.insert(0, str(scratch))
    if environment.built:
        # uv installs no bytecode, so without a cache every job would compile its imports afresh.
        for name in ("PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONDONTWRITEBYTECODE"):
            variables.pop(name, None)
        prefix = python.parent.parent
        variables["CONDA_PREFIX" if (prefix / "conda-meta").exists() else "VIRTUAL_ENV"] = str(prefix)
    return variables | {
        "PATH": os.pathsep.join(folders),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


def _content_hash(packages: Packages) -> str:
    pip = [packages.local.get(line, line) for line in packages.pip]
    python = packages.python or "{}.{}".format(*sys.version_info)
    return digest(
        [python, packages.conda, packages.channels if packages.conda else (), pip, packages.support]
    )


def _cached(layout: Layout, version: str) -> Environment | None:
    """None also when the folder was moved, or its base interpreter removed."""
    folder = layout.environments / version
    if not ((folder / _RECORD_FILE).exists() and (folder / "env/bin/python").exists()):
        return None
    with passing_over(folder / _LOCATION_FILE, _BUILT_AGAIN) as location:
        if location.read_text(encoding="utf-8") == str(folder):
            with passing_over(folder / _RECORD_FILE, _BUILT_AGAIN) as record:
                return Environment.model_validate_json(record.read_bytes())
    return None


def _record(packages: Packages, built: str | None, python: str, installed: Mapping[str, str]) -> Environment:
    resolved = {name: installed[name] for name in _names(packages) if name in installed}
    # A path or a URL has no version to go by.
    unnamed = [packages.local.get(line, line) for line in packages.pip if line[0] != "-" and _is_direct(line)]
    if unnamed:
        resolved["(direct)"] = digest(unnamed)
    support = {name: installed[name] for name in _support(packages) if name in installed}
    return Environment(
        version=built or digest([python, resolved]),
        built=built is not None,
        packages=packages,
        python=python,
        resolved=resolved,
        resolved_support=support,
    )


def _names(packages: Packages) -> list[str]:
    names = [canonicalize_name(conda_parts(line)[0]) for line in packages.conda]
    return sorted({*names, *(name for line in packages.pip if _applies(line) and (name := pip_name(line)))})


def _support(packages: Packages) -> list[str]:
    return [name for line in packages.support if (name := pip_name(line))]


def _requirement(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def _is_direct(line: str) -> bool:
    requirement = _requirement(line)
    return requirement is None or requirement.url is not None


def _applies(line: str, extras: Iterable[str] = ("",)) -> bool:
    marker = requirement.marker if (requirement := _requirement(line)) else None
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in extras)


def _satisfied_here(packages: Packages) -> bool:
    python = conda_specifier(packages.python)
    if python is None or not python.contains(platform.python_version(), prereleases=True):
        return False
    lines = [line for line in (*packages.pip, *packages.support) if line[0] != "-" and _applies(line)]
    for name, constraint in map(conda_parts, packages.conda):
        specifier = conda_specifier(constraint)
        if specifier is None or name in _NOT_THE_SAME_ON_PYPI:
            return False
        lines.append(f"{name}{specifier}")
    return all(_installed(line, set()) for line in lines)


def _installed(line: str, seen: set[str]) -> bool:
    requirement = _requirement(line)
    if requirement is None or requirement.url:
        return False
    try:
        found = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    if not requirement.specifier.contains(found.version, prereleases=True):
        return False
    if not requirement.extras or line in seen:
        return True
    needs = [need for need in found.requires or () if _applies(need, requirement.extras)]
    return all(_installed(need, seen | {line}) for need in needs)
