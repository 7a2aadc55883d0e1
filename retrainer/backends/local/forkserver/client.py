"""Has a function called in a fork of the warm server, which this process starts when it first needs it."""

import atexit
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from retrainer.backends.local.compute import cores, thread_variables
from retrainer.backends.local.envs.resolve import inherited_env
from retrainer.core.base.processes import python_module, spawn
from retrainer.core.errors import TransientError

Args = TypeVarTuple("Args")
R = TypeVar("R")

COLD_VARIABLE = "RETRAINER_COLD"
BEGUN = b"+"


class ColdError(Exception):
    """No fork has begun the call, so the caller may make it another way."""


def is_enabled() -> bool:
    """macOS cannot fork these libraries safely."""
    return sys.platform == "linux" and os.environ.get(COLD_VARIABLE, "") in ("", "0")


def supervisor_variables(threads: int, withheld: Collection[str] = ()) -> dict[str, str]:
    """A forked job has its supervisor's imports, and so the settings that those were made with."""
    return thread_variables(threads) | inherited_env(withheld) | {"PYTHONUTF8": "1"}


def _packages_stamp() -> dict[str, int]:
    """Installing or removing a package changes its folder's time."""
    folders = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
    return {path: os.stat(path).st_mtime_ns for path in folders}


class _Server:
    """It ends when this process does, or after a while without a call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started: tuple[object, socket.socket, subprocess.Popen[bytes]] | None = None

    def start(self, withheld: Collection[str]) -> socket.socket:
        variables = supervisor_variables(cores(), withheld)
        # The server would still hold a package that has been replaced.
        state = os.getpid(), variables, _packages_stamp()
        with self._lock:
            if self._started and self._started[0] == state and self._started[2].poll() is None:
                return self._started[1]
            self.stop()
            ours, theirs = socket.socketpair()
            with theirs:
                argv = python_module(f"{__package__}.server")
                process = spawn(argv, variables, Path(os.devnull), stdin=theirs.fileno())
            self._started = state, ours, process
            return ours

    def stop(self) -> None:
        """Calls that have begun go on."""
        if self._started:
            (_, line, process), self._started = self._started, None
            line.close()
            process.kill()
            process.wait()


_SERVER = _Server()
atexit.register(_SERVER.stop)


def start(withheld: Collection[str] = ()) -> None:
    """Ahead of the first call, and without waiting for it."""
    if is_enabled():
        with suppress(OSError):
            _SERVER.start(withheld)


def stop() -> None:
    _SERVER.stop()


def call(function: Callable[[*Args], R], *args: *Args, withheld: Collection[str] = ()) -> R:
    """Calls the function in a fork that lacks the `withheld` variables. All that is passed must pickle."""
    if not is_enabled():
        raise ColdError
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as replies:
        try:
            with theirs:
                socket.send_fds(_SERVER.start(withheld), [b"."], [theirs.fileno()])
            ours.sendall(pickle.dumps((function, args)))
            begun = replies.read(1) == BEGUN
        except OSError as error:
            raise ColdError from error
        if not begun:
            raise ColdError
        try:
            result: R
            result, failure = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise TransientError("A helper process was killed.", "Run this again.") from error
    if failure:
        raise failure
    return result


def with_mlflow(function: Callable[[*Args], R], *args: *Args, withheld: Collection[str] = ()) -> R:
    """Calls it wherever MLflow is already imported."""
    if "mlflow" not in sys.modules:
        with suppress(ColdError):
            return call(function, *args, withheld=withheld)
    return function(*args)
