"""A throwaway virtual environment over a job's own, so that `pip install` in a command alters nothing else.

It sees every package of the one below, and pip removes nothing outside the environment that it runs in.
"""

import os
import shlex
import shutil
import site
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from retrainer.core.base import cpython_private
from retrainer.core.records import Environment

# Each would send an install somewhere else.
_REDIRECTS = (
    "PIP_PREFIX",
    "PIP_PYTHON",
    "PIP_ROOT",
    "PIP_TARGET",
    "PYTHONHOME",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
)
# A container takes --user, and a virtual environment refuses it.
_WITHOUT_USER = 'for word; do shift; [ "$word" = --user ] || set -- "$@" "$word"; done'
_NO_CONDA_CHANGES = """case $1 in install|update|upgrade|remove|uninstall)
echo "A local job may not change a conda environment. List the package in conda_file." >&2; exit 1;; esac"""


def create_overlay(
    python: Path, environment: Environment, folder: Path, variables: Mapping[str, str]
) -> dict[str, str]:
    """Makes one in `folder`, and returns the variables that activate it."""
    real, minor = python.resolve(), ".".join(environment.python.split(".")[:2])
    programs, packages = folder / "bin", folder / f"lib/python{minor}/site-packages"
    programs.mkdir(parents=True)
    packages.mkdir(parents=True)
    (folder / "pyvenv.cfg").write_text(
        f"home = {real.parent}\ninclude-system-site-packages = false\n", "utf-8"
    )
    below = _sites(python, environment)
    lines = [f"import site; site.addsitedir({str(each)!a})" for each in below]
    if not any((each / "pip").is_dir() for each in below):
        lines += [f"import sys; sys.path.append({str(each)!a})" for each in _lent_pip(folder)]
    (packages / "below.pth").write_text("\n".join(lines) + "\n", "ascii")
    own = shlex.quote(str(programs / "python"))
    scripts = {path.name: f'exec {own} {shlex.quote(str(path))} "$@"' for path in _scripts_beside(python)}
    scripts |= dict.fromkeys(("pip", "pip3", f"pip{minor}"), f'{_WITHOUT_USER}\nexec {own} -m pip "$@"')
    for name in ("conda", "mamba", "micromamba"):
        if found := shutil.which(name, path=variables["PATH"]):
            scripts[name] = f'{_NO_CONDA_CHANGES}\nexec {shlex.quote(found)} "$@"'
    for name in ("python", "python3", f"python{minor}"):
        scripts.pop(name, None)
        (programs / name).symlink_to(real)
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n", "utf-8")
        (programs / name).chmod(0o755)
    return {name: value for name, value in variables.items() if name not in _REDIRECTS} | {
        "PATH": f"{programs}{os.pathsep}{variables['PATH']}",
        "VIRTUAL_ENV": str(folder),
        "PIP_USER": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def _sites(python: Path, environment: Environment) -> list[Path]:
    if environment.built:
        return sorted({path.resolve() for path in python.parents[1].glob("lib/python*/site-packages")})
    return [*map(Path, [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages())]


def _lent_pip(folder: Path) -> list[Path]:
    """uv's environments have none. It lies outside the overlay's packages, so an upgrade leaves it be."""
    if (found := find_spec("pip")) and found.origin:
        (lent := folder / "lent").mkdir()
        (lent / "pip").symlink_to(Path(found.origin).parent)
        return [lent]
    return cpython_private.bundled_pip_wheels()


def _scripts_beside(python: Path) -> Iterator[Path]:
    """The programs that would start that interpreter, such as torchrun."""
    mark = os.fsencode(python.parent / "python")
    for path in python.parent.iterdir():
        with suppress(OSError), path.open("rb") as file:
            if (head := file.read(1024)).startswith(b"#!") and mark in head:
                yield path
