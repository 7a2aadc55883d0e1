"""The local workspace, put together."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.layout import Layout
from retrainer.backends.local.locks import locked
from retrainer.backends.local.models import LocalModels
from retrainer.backends.local.resources import LocalResources
from retrainer.backends.local.store import ensure_store
from retrainer.backends.local.targets import LocalTargets
from retrainer.core.home import check_format
from retrainer.core.records import Connection
from retrainer.core.spec import Spec

IN_USE_LOCK = "in-use"


class LocalWorkspace:
    def __init__(self, home: Path) -> None:
        self.layout = Layout(home)
        check_format(home)
        self.resources = LocalResources(self.layout)
        self.jobs = LocalJobs(self.layout)
        self.models = LocalModels(self.layout)
        self.targets = LocalTargets(self.jobs)

    def check(self, spec: Spec) -> None:
        """Loading a spec has already refused what cannot run here."""

    def connect(self, spec: Spec) -> Connection:
        self.layout.create()
        ensure_store(self.layout)
        return Connection(workspace="local", home=self.layout.home)

    def drain_queue(self, queue: str) -> int:
        """Data on this machine is announced by no queue, so a spec's queue is unused here."""
        return 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.layout.create()
        with locked(self.layout.lock(IN_USE_LOCK), shared=True):
            yield
