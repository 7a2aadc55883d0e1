"""Each test fails if CPython changes a private part that we use."""

import logging
import subprocess
import sys
import sysconfig
import zipfile
from importlib.util import find_spec

import pytest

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
def test_the_bundled_wheel_holds_pip():
    (wheel,) = cpython_private.bundled_pip_wheels()
    with zipfile.ZipFile(wheel) as archive:
        assert "pip/__main__.py" in archive.namelist()


def test_all_loggers_are_listed_without_the_placeholders_above_them():
    logger = logging.getLogger("placeholder.above.this")
    found = cpython_private.all_loggers()
    assert {logging.getLogger(), logger} <= set(found)
    assert all(isinstance(each, logging.Logger) for each in found)
