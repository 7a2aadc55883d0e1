"""Starts a job's command in a process group of its own, and stops all of it."""

import ctypes
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil

from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.locks import is_held
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.base.processes import spawn

_PR_SET_CHILD_SUBREAPER = 36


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

    @contextmanager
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


def start_shell(
    script: str, folder: JobFolder, variables: Mapping[str, str], locks: Sequence[int]
) -> Process:
    argv = [shutil.which("bash") or "/bin/sh", "-c", script]
    popen = spawn(argv, variables, folder.log, append=True, cwd=folder.work, descriptors=locks)
    return Process(popen.pid, folder, popen)


class Orphans:
    """Ends the daemons that a job's commands leave behind. A daemon has left its group and lost its parent.

    On Linux, a descendant of this process that loses its parent becomes a child of this process.
    """

    def __init__(self) -> None:
        self._adopts = sys.platform == "linux"
        if self._adopts:
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def reap(self, own: Collection[int]) -> None:
        """As init would have. A script may be waiting for one to vanish. `own` are waited for elsewhere."""
        with suppress(ChildProcessError):
            while self._adopts and (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                if ended.si_pid in own:
                    return
                os.waitpid(ended.si_pid, 0)

    def kill(self, own: Collection[int], starts: Collection[float]) -> None:
        """Spares any that began after the start of a running command, since it may be that command's."""
        since = min(starts, default=math.inf)
        # The children of one that is killed are adopted in their turn.
        while self._adopts and (
            left := [e for e in psutil.Process().children() if e.pid not in own and e.create_time() < since]
        ):
            for each in left:
                try:
                    each.kill()
                    os.waitpid(each.pid, 0)
                except (psutil.Error, ChildProcessError):
                    # It runs as another user, as under sudo.
                    own = {*own, each.pid}


def stop_orphans(folder: JobFolder) -> None:
    """Kills the processes of a job whose supervisor is dead."""
    if not is_held(folder.process_lock) or not folder.process_file.exists():
        return
    with passing_over(
        folder.process_file, f"End the processes that have {folder.process_lock} open."
    ) as file:
        identity = json.loads(file.read_bytes())
        with suppress(psutil.NoSuchProcess):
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
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
    for process in family:
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) != group:
                process.send_signal(number)
