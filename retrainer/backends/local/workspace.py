"""The local workspace, put together."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retrainer.backends.local.approvals import LocalApprovals
from retrainer.backends.local.diagnostics import LocalDiagnostics
from retrainer.backends.local.endpoints.batch import LocalBatch
from retrainer.backends.local.endpoints.online import LocalOnline
from retrainer.backends.local.forkserver import client as forkserver
from retrainer.backends.local.job_files import local_job, local_request, notices, obstacles
from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.mlflow_store.database import ensure_store
from retrainer.backends.local.models import LocalModels
from retrainer.backends.local.monitor_store import LocalMonitorStore
from retrainer.backends.local.resources import LocalResources
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.backends.local.targets import LocalTargets
from retrainer.core.errors import UsageError
from retrainer.core.events import Note, emit
from retrainer.core.jobs.job_file_submit import code_of
from retrainer.core.records import Compute, Connection, JobRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.system.state_dir import MARKER_FILE, open_home

IN_USE_LOCK = "in-use"


class LocalWorkspace:
    def __init__(self, home: Path, withheld_env: tuple[str, ...] = ()) -> None:
        self.layout = Layout(home, withheld_env)
        open_home(home)
        self.resources = LocalResources(self.layout)
        self.jobs = LocalJobs(self.layout)
        self.models = LocalModels(self.layout)
        self.targets = LocalTargets(self.jobs)
        self.online = LocalOnline(self.layout)
        self.batch = LocalBatch(self.layout)
        self.monitoring = LocalMonitorStore(self.layout)
        self.approvals = LocalApprovals(self.layout)
        self.diagnostics = LocalDiagnostics(self.layout)

    def check(self, spec: Spec) -> None:
        """Loading a spec has already refused what cannot run here."""

    def beyond_limits(self, spec: Spec, compute: Compute) -> list[str]:
        return []

    def connect(self, spec: Spec) -> Connection:
        self.layout.create()
        ensure_store(self.layout)
        return Connection(
            workspace="local", home=self.layout.home, withheld_env=tuple(self.layout.withheld_env)
        )

    def warm_up(self) -> None:
        forkserver.start(self.layout.withheld_env)

    def request_for(self, file: Submission) -> JobRequest:
        job = local_job(file)
        if found := obstacles(job):
            raise UsageError("\n".join(found))
        for notice in notices(job):
            emit(Note(notice))
        self.layout.create()
        ensure_store(self.layout)
        self.resources.ensure_code(code := code_of(job))
        return local_request(self.layout, file, code)

    def drain_queue(self, queue: str) -> int:
        """Data on this machine is announced by no queue, so a spec's queue is unused here."""
        return 0

    @contextmanager
    def in_use(self, *, writes: bool = True) -> Iterator[None]:
        if writes or not (self.layout.home / MARKER_FILE).exists():
            self.layout.create()
        with locked(self.layout.lock(IN_USE_LOCK), shared=True):
            yield
