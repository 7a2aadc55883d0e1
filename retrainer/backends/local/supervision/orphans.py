"""Ends the daemons that a job's commands leave behind. A daemon has left its group and lost its parent."""

import ctypes
import math
import os
import sys
from collections.abc import Collection
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


class Orphans:
    """On Linux, a descendant of this process that loses its parent becomes a child of this process."""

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
