"""Keeps a state folder small, and warns before its disk is full."""

import subprocess
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from retrainer.core.base.processes import python_module
from retrainer.core.report.links import reports_folder
from retrainer.core.report.notifications import disk_notification
from retrainer.core.report.status import disk_warning
from retrainer.deployments.serve.served_spec import ServedSpec

# gc holds up any run that starts meanwhile, so it goes no more often than this, and packs for no longer.
_CLEAN_SECONDS, _PACK_SECONDS = 600, 20


class Housekeeper:
    def __init__(self, home: Path, served: Sequence[ServedSpec]) -> None:
        self._home, self._served = home, served
        self._cleaned, self._tried = 0.0, time.monotonic()

    def tend(self) -> None:
        """Cleans up after runs have ended. While one is going, gc declines, and is tried again."""
        folders = [reports_folder(self._home, each.name) for each in self._served]
        changed = max((each.stat().st_mtime for each in folders if each.exists()), default=0)
        is_due = disk_warning(self._home) or time.monotonic() - self._tried >= _CLEAN_SECONDS
        if is_due and changed > self._cleaned:
            # In a process of its own, which gives its memory back.
            words = python_module(
                "retrainer", "gc", f"--seconds={_PACK_SECONDS}", f"--spec={self._served[0].spec.file}"
            )
            began = time.monotonic()
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            if not done.returncode:
                self._tried = time.monotonic()
                if self._tried - began < _PACK_SECONDS:
                    self._cleaned = changed
                if (last := done.stdout.strip().rpartition("\n")[2]).startswith("Freed"):
                    self._served[0].say(f"{self._home} was cleaned up. {last}")
        if warning := disk_warning(self._home):
            # Once a day for each way of telling people.
            for each in {repr(each.spec.notify): each for each in self._served}.values():
                each.notify_once(disk_notification(each.name, warning, f"{datetime.now(UTC):%F}"))
