"""What `retrainer doctor` checks on this machine."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial

from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.models import LocalModels
from retrainer.backends.local.state.layout import MIN_FREE_BYTES, Layout
from retrainer.core.errors import RetrainerError, disk_full
from retrainer.core.records.diagnosis import Observation
from retrainer.core.records.formatting import counted
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Diagnostics


class LocalDiagnostics(Diagnostics):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def checks(self, spec: Spec) -> dict[str, Callable[[], Observation | str]]:
        return {
            "login": lambda: "the local workspace needs none",
            "roles": lambda: "the local workspace needs none",
            "storage": self._storage,
            "job storage": lambda: "jobs run as you, on this machine",
            "mlflow": partial(self._mlflow, spec),
            "network": lambda: "jobs use this machine's",
            "batch endpoint": lambda: "it scores on this machine",
        }

    def _storage(self) -> str:
        home = self._layout.home
        self._layout.check()
        nearest = next(each for each in (home, *home.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise RetrainerError(
                f"{nearest} is not a folder that you can write to.", "Set RETRAINER_HOME to another folder."
            )
        if (free := shutil.disk_usage(nearest).free) < MIN_FREE_BYTES:
            raise disk_full(nearest)
        return (
            f"{home} {'can be written' if nearest == home else 'can be created'}; {free / 1e9:,.1f} GB free"
        )

    def _mlflow(self, spec: Spec) -> str:
        if (database := self._layout.database).exists():
            with closing(sqlite3.connect(database, timeout=5)) as connection:
                if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise RetrainerError(f"{database} is damaged: {verdict}", "Restore it from a backup.")
        versions = counted(len(LocalModels(self._layout).versions(spec.name)), "version")
        return f"the database is sound, with {versions}" if database.exists() else "the first run creates it"

    def clean_up(self, name: str) -> str:
        jobs = LocalJobs(self._layout)
        for job in jobs.list(name):
            jobs.cancel(job.name)
        return "nothing is left"
