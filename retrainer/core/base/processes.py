"""The two ways to start a process that works in the background: afresh, or as a fork."""

import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path


def python_module(module: str, *arguments: object) -> list[str]:
    """Its command. Without -P, a file in the working directory could stand in for a library."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def spawn(
    argv: Sequence[str],
    env: Mapping[str, str],
    log: Path,
    *,
    append: bool = False,
    cwd: Path | None = None,
    stdin: int = subprocess.DEVNULL,
    descriptors: Collection[int] = (),
) -> "subprocess.Popen[bytes]":
    """In a process group of its own, and so out of reach of Ctrl-C: the parent decides what that means."""
    with log.open("ab" if append else "wb") as output:
        return subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=stdin,
            # Never our own output, since Prefect waits for every holder of a flow's.
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


def fork(work: Callable[[], int | None], descriptors: Collection[int]) -> int:
    """Returns the id of a fork that does `work`, and exits with the code that it returns.

    The fork keeps only `descriptors`. Holding another process's lock would make the dead look alive.
    """
    if pid := os.fork():
        return pid
    code = 1
    try:
        for descriptor in map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")):
            if descriptor > 2 and descriptor not in descriptors:
                with suppress(OSError):
                    os.close(descriptor)
        code = work() or 0
    except BaseException:
        traceback.print_exc()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        # Skips unloading the heavy libraries, during which its locks would still be held.
        os._exit(code)


def write_to(log: Path) -> None:
    """Sends a fork's output to the end of that file."""
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
