"""The local workspace, put together."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retrainer.backends.local.diagnostics import LocalDiagnostics
from retrainer.backends.local.endpoints.batch import LocalBatch
from retrainer.backends.local.endpoints.online import LocalOnline
from retrainer.backends.local.forkserver import client as forkserver
from retrainer.backends.local.job_files import local_job, local_request, review
from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.mlflow_store.database import ensure_store
from retrainer.backends.local.models import LocalModels
from retrainer.backends.local.pipelines import pipeline_request, planned_steps
from retrainer.backends.local.resources import LocalResources
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.backends.local.store import LocalStore
from retrainer.core.base.events import Note, emit
from retrainer.core.errors import UsageError
from retrainer.core.jobs.kinds.job_file import code_of
from retrainer.core.records import Connection, JobRequest
from retrainer.core.records.jobs import PipelineStep
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.loading import PIPELINE, Submission
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import MARKER_FILE, open_home

IN_USE_LOCK = "in-use"


class LocalWorkspace(Workspace):
    jobs: LocalJobs
    models: LocalModels

    def __init__(self, home: Path, withheld_env: tuple[str, ...] = ()) -> None:
        self.layout = Layout(home, withheld_env)
        open_home(home)
        self.resources = LocalResources(self.layout)
        self.jobs = LocalJobs(self.layout)
        self.models = LocalModels(self.layout)
        self.online = LocalOnline(self.layout)
        self.batch = LocalBatch(self.layout)
        self.store = LocalStore(self.layout)
        self.diagnostics = LocalDiagnostics(self.layout)

    def connect(self, spec: Spec) -> Connection:
        self.layout.create()
        ensure_store(self.layout)
        return Connection(
            workspace="local", home=self.layout.home, withheld_env=tuple(self.layout.withheld_env)
        )

    def warm_up(self) -> None:
        forkserver.start(self.layout.withheld_env)

    def request_for(self, file: Submission) -> JobRequest:
        notices, obstacles = review(file)
        if obstacles:
            raise UsageError("\n".join(obstacles))
        for notice in notices:
            emit(Note(notice))
        self.layout.create()
        ensure_store(self.layout)
        if file.type == PIPELINE:
            return pipeline_request(self.layout, self.resources, file)
        self.resources.ensure_code(code := code_of(local_job(file)))
        return local_request(self.layout, file, code)

    def planned_steps(self, file: Submission, *, force: bool) -> list[PipelineStep]:
        return planned_steps(self.layout, self.jobs, file, force=force)

    @contextmanager
    def in_use(self, *, writes: bool = True) -> Iterator[None]:
        if writes or not (self.layout.home / MARKER_FILE).exists():
            self.layout.create()
        with locked(self.layout.lock(IN_USE_LOCK), shared=True):
            yield
