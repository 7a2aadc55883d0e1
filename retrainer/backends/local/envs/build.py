"""Builds an environment: uv for pip requirements, micromamba or conda for conda packages."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections import deque
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from retrainer.core.base.events import Output, emit
from retrainer.core.code.dependencies import conda_specifier
from retrainer.core.errors import BuildError, TransientError, UsageError, disk_full
from retrainer.core.records import Packages

LOG_FILE = "build.log"

_LOGIN = re.compile(r"(?<=://)[^/@\s]+(?=@)|(?<=/t/)[^/\s]+(?=/)|(?<=\w\?)\w+=\S+")
_NETWORK = re.compile(
    "error sending request|operation timed out|dns error|Could not resolve host"
    "|CondaHTTPError|Download error",
    re.IGNORECASE,
)
_LIST_PACKAGES = (
    "import importlib.metadata as m, json, platform;"
    "versions = {d.metadata['Name']: d.version for d in m.distributions()};"
    "print(json.dumps([platform.python_version(), versions]))"
)


def build(packages: Packages, folder: Path, lock: int) -> None:
    """Builds into `folder/env`. Installers inherit `lock`, so one that outlives us is waited for."""
    prefix, uv = folder / "env", find_uv_bin()
    python = None if packages.conda else _interpreter(packages.python, uv)
    try:
        if python:
            _run([uv, "venv", "--no-project", "--python", python, str(prefix)], folder, lock)
        else:
            _run(_conda_command(packages, prefix), folder, lock)
        requirements = folder / "requirements.txt"
        requirements.write_text("\n".join([*packages.pip, *packages.support]) + "\n", encoding="utf-8")
        install = [uv, "pip", "install", "--python", "env/bin/python", "--requirement", requirements.name]
        _run(install, folder, lock)
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


def installed_in(folder: Path) -> tuple[str, dict[str, str]]:
    """The built environment's Python version, and the version of each of its packages."""
    listing = subprocess.check_output([folder / "env/bin/python", "-I", "-c", _LIST_PACKAGES])
    python, from_pip = json.loads(listing)
    # These files are named <name>-<version>-<build>.json.
    from_conda = dict(path.stem.rsplit("-", 2)[:2] for path in folder.glob("env/conda-meta/*.json"))
    return python, {canonicalize_name(name): version for name, version in (from_conda | from_pip).items()}


def _interpreter(constraint: str, uv: str) -> str | None:
    """A Python for uv to use, or None when conda should supply one."""
    specifier = conda_specifier(constraint)
    if specifier is None:
        return None
    if specifier.contains(platform.python_version(), prereleases=True):
        return sys.executable
    find = [uv, "python", "find", "--no-project", "--system", str(specifier)]
    found = subprocess.run(find, capture_output=True, text=True, check=False)
    if found.returncode == 0:
        return found.stdout.strip()
    # Given a bare version, uv downloads that Python.
    return None if _conda() else str(specifier)


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _conda_command(packages: Packages, prefix: Path) -> list[str]:
    conda = _conda()
    if conda is None:
        raise UsageError(
            "The environment lists conda packages, but neither micromamba nor conda is on PATH.",
            "Install one of them, or move the packages under `- pip:`.",
        )
    python = packages.python or "={}.{}".format(*sys.version_info)
    channels = [f"--channel={os.path.expandvars(name)}" for name in packages.channels or ("conda-forge",)]
    wanted = [f"python{'=' if python[0].isdigit() else ''}{python}", "pip", *packages.conda]
    return [conda, "create", "--yes", "--prefix", str(prefix), "--override-channels", *channels, *wanted]


def _run(command: list[str], folder: Path, lock: int) -> None:
    log, tail = folder / LOG_FILE, deque[str](maxlen=30)
    with (
        log.open("a", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            pass_fds=[lock],
        ) as installer,
    ):
        for written in installer.stdout or ():
            if line := _LOGIN.sub("****", written).rstrip():
                print(line, file=file)
                tail.append(line)
                emit(Output(line))
    if installer.returncode == 0:
        return
    text = "\n".join(tail)
    cause = f"The environment could not be built: {Path(command[0]).name} exited with {installer.returncode}."
    if "No space left on device" in text:
        raise disk_full(folder)
    if _NETWORK.search(text):
        raise TransientError(cause, f"Check the connection to the package index. The whole log: {log}", text)
    raise BuildError(cause, f"Correct the environment's packages. The whole log: {log}", text)
