"""Each test fails if CPython changes a private part that we use."""

import os
import platform
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from retrainer.backends.local.envs import overlay_venv
from retrainer.core.base import cpython_private

EARLY_EXIT = """
import atexit, os, threading
from retrainer.core.base.cpython_private import run_exit_handlers
atexit.register(print, "atexit")
threading.Timer(0.1, print, ["thread"]).start()
run_exit_handlers()
os._exit(0)
"""
REMOVALS = """
os.environ.update(MLFLOW_RUN_ID="run", OTHER="other")
del os.environ["MLFLOW_RUN_ID"], os.environ["OTHER"]
print(os.environ.pop("MLFLOW_RUN_ID"), os.getenv("MLFLOW_RUN_ID"), os.getenv("OTHER"))
os.environ.clear()
print(len(os.environ))
"""


def printed_by(source):
    return subprocess.check_output([sys.executable, "-u", "-c", source], text=True, timeout=60).split()


def test_exit_handlers_run_after_the_threads_have_ended():
    assert printed_by(EARLY_EXIT) == ["thread", "atexit"]


def test_the_run_id_survives_its_removal_but_not_a_clear():
    source = f"import os\n{cpython_private.KEEP_RUN_ID_SOURCE}{REMOVALS}"
    assert printed_by(source) == ["run", "run", "None", "0"]


@pytest.mark.skipif(
    not find_spec("ensurepip") or bool(sysconfig.get_config_var("WHEEL_PKG_DIR")),
    reason="this Python does not bundle pip",
)
def test_a_job_has_pip_where_retrainer_was_installed_without_it(tmp_path, monkeypatch):
    """As by `uv tool install`."""
    monkeypatch.setattr(overlay_venv, "find_spec", lambda _: None)
    monkeypatch.setattr(overlay_venv, "_sites", lambda *_: [])
    environment = SimpleNamespace(python=platform.python_version())
    variables = overlay_venv.create_overlay(Path(sys.executable), environment, tmp_path, {"PATH": os.defpath})
    assert subprocess.check_output(["pip", "--version"], env=variables, text=True).startswith("pip ")
