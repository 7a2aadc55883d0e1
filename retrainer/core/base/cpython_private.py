"""Every use of a private or undocumented part of CPython. Check these when a new Python is supported."""

import atexit
import threading
from importlib.util import find_spec
from pathlib import Path

# Source for a job's own Python, which needs `os` imported. Nothing public can refuse a variable's removal,
# so this subclasses the private class of os.environ. Its `clear` calls `popitem` until nothing is left.
KEEP_RUN_ID_SOURCE = """\
class Environment(type(os.environ)):
    def __delitem__(self, name):
        if name != 'MLFLOW_RUN_ID':
            super().__delitem__(name)
    def popitem(self):
        for name, value in self.items():
            super().__delitem__(name)
            return name, value
        raise KeyError
os.environ.__class__ = Environment
"""


def run_exit_handlers() -> None:
    """Waits for the threads that are not daemons and runs the atexit functions, as Python's exit does."""
    # The public way is to exit, which takes a second to unload the libraries.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()


def bundled_pip_wheels() -> list[Path]:
    """Returns the wheel of pip that comes with Python, or nothing if the distribution has removed it."""
    # ensurepip can only install its wheel, which would take seconds for each job.
    found = find_spec("ensurepip")
    return [*Path(found.origin).parent.glob("_bundled/pip-*.whl")] if found and found.origin else []
