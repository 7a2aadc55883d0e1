"""The Python that a job or a deployment runs on."""

import hashlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import yaml
from uv import find_uv_bin

_building = threading.Lock()


def variables_in(workspace, environment):
    inherited = ("HOME", "PYTHONPATH", "RETRAINER_TEST_GUARD_LOG", "RETRAINER_TEST_WARM", "DO_NOT_TRACK")
    return {name: os.environ[name] for name in inherited if name in os.environ} | {
        "PATH": f"{_interpreter(workspace, environment).parent}{os.pathsep}{os.defpath}",
        "OMP_NUM_THREADS": "1",
    }


def _interpreter(workspace, environment):
    """This one, unless the test wants the pip part of the environment's conda file really installed."""
    if not workspace.builds_environments:
        return Path(sys.executable)
    name, _, version = environment.split("/")[-3:]
    conda = workspace.assets["environments"][name][version]["properties"]["condaFile"]
    python = workspace.server.folder / hashlib.sha256(conda.encode()).hexdigest() / "bin/python"
    with _building:
        if not python.exists():
            wanted = yaml.safe_load(conda)["dependencies"][-1]["pip"]
            subprocess.run(
                [find_uv_bin(), "venv", "-q", "--python", sys.executable, python.parents[1]], check=True
            )
            subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", python, *wanted], check=True)
    return python
