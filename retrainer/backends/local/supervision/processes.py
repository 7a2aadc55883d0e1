"""Starts a job's command in a process group of its own, and stops all of it."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence

import psutil

from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.locks import is_held
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over


class Process:
    def __init__(self, pid: int, folder: JobFolder, popen: "subprocess.Popen[bytes] | None" = None) -> None:
        self.pid, self._popen = pid, popen
        self._strays: set[psutil.Process] = set()
        self._code: int | None = None
        self._next_look = 0.0
        try:
            self.started = psutil.Process(pid).create_time()
            write_atomically(folder.process_file, json.dumps({"pid": pid, "started": self.started}))
        except OSError:
            self.signal(signal.SIGKILL)
            raise

    def poll(self) -> int | None:
        """The exit code, negative for a signal."""
        if self._popen:
            self._code = self._popen.poll()
        elif self._code is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(ended[1])
        return self._code

    def note_descendants(self) -> None:
        """So that `signal` reaches them even after their parent has died."""
        if time.monotonic() > self._next_look:
            self._strays |= _family(self.pid)
            self._next_look = time.monotonic() + 0.5

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.signal(signal.SIGSTOP)
        try:
            # For a write that is under way.
            time.sleep(0.02)
            yield
        finally:
            self.signal(signal.SIGCONT)

    def signal(self, number: int) -> None:
        """Signals the group, and any descendant that has left it."""
        if self._code is None:
            self._strays |= _family(self.pid)
        _signal(self.pid, self._strays, number)


def spawn(script: str, folder: JobFolder, variables: Mapping[str, str], locks: Sequence[int]) -> Process:
    with folder.log.open("ab") as log:
        popen = subprocess.Popen(
            [shutil.which("bash") or "/bin/sh", "-c", script],
            cwd=folder.work,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=locks,
            start_new_session=True,
        )
    return Process(popen.pid, folder, popen)


def stop_orphans(folder: JobFolder) -> None:
    """Kills the processes of a job whose supervisor is dead."""
    if not is_held(folder.process_lock) or not folder.process_file.exists():
        return
    with passing_over(
        folder.process_file, f"End the processes that have {folder.process_lock} open."
    ) as file:
        identity = json.loads(file.read_bytes())
        with contextlib.suppress(psutil.NoSuchProcess):
            if abs(psutil.Process(identity["pid"]).create_time() - identity["started"]) > 2:
                # The id now belongs to somebody else.
                return
        _signal(identity["pid"], _family(identity["pid"]), signal.SIGKILL)


def _family(pid: int) -> set[psutil.Process]:
    try:
        return {psutil.Process(pid), *psutil.Process(pid).children(recursive=True)}
    except psutil.Error:
        return set()


def _signal(group: int, family: set[psutil.Process], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
    for process in family:
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) != group:
                process.send_signal(number)
