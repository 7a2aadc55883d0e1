"""Runs a module in a process that ends, with all that it started, when its parent does."""

import gc
import os
import runpy
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from retrainer.core.base.processes import python_module, spawn


class ChildProcess:
    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], log: Path, descriptors: Sequence[int] = ()
    ) -> None:
        """`argv` is a module and its arguments."""
        self.log = log
        command = python_module("retrainer.deployments.servers.child_process", *argv)
        # However the parent ends, the kernel closes this pipe.
        self._process = spawn(command, env, log, stdin=subprocess.PIPE, descriptors=descriptors)

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def last_error(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        return next((line for line in reversed(lines) if "Error" in line), "")

    def kill(self) -> None:
        """Nothing is lost by this: SQLite has committed what it acknowledged, and a flow can be resumed."""
        assert self._process.stdin is not None
        if self._process.stdin.closed:
            return
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    # Starting is mostly imports, which make many objects and little garbage.
    gc.set_threshold(100_000)
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    # A child that read its standard input would wait for ever.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
