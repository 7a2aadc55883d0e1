"""An Azure workspace, put together. Each part logs in when it is first used."""

# mypy takes a cached property for one that cannot be set.
# mypy: disable-error-code="override"

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.login import login_for
from retrainer.backends.azure.client.session import Session, session_for
from retrainer.backends.azure.endpoints.batch import AzureBatch
from retrainer.backends.azure.endpoints.online import AzureOnline
from retrainer.backends.azure.jobs import AzureJobs
from retrainer.backends.azure.models import AzureModels
from retrainer.backends.azure.resources import AzureResources
from retrainer.backends.azure.service_limits import check_offline
from retrainer.backends.azure.store import AzureStore
from retrainer.backends.azure.submission.job_files import azure_request, notices, obstacles
from retrainer.backends.azure.submission.submit import check_loads
from retrainer.core.base.events import Note, emit
from retrainer.core.errors import UsageError
from retrainer.core.records import Connection, JobRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.workspace.protocols import Diagnostics, Workspace
from retrainer.core.workspace.state_folder import claim_home, open_home


class AzureWorkspace(Workspace):
    def __init__(self, connection: Connection, block: Mapping[str, str]) -> None:
        self._connection, self._block = connection, block
        open_home(connection.home)

    @cached_property
    def session(self) -> Session:
        return session_for(login_for(self._connection, self._block))

    @cached_property
    def resources(self) -> AzureResources:
        return AzureResources(self, self.session)

    @cached_property
    def jobs(self) -> AzureJobs:
        return AzureJobs(self.session)

    @cached_property
    def models(self) -> AzureModels:
        return AzureModels(self.session, self._connection.home)

    @cached_property
    def store(self) -> AzureStore:
        return AzureStore(self.session)

    @cached_property
    def online(self) -> AzureOnline:
        return AzureOnline(self.session, self.models)

    @cached_property
    def batch(self) -> AzureBatch:
        return AzureBatch(self.session)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        from retrainer.backends.azure.doctor.diagnostics import AzureDiagnostics

        return AzureDiagnostics(self, self.session)

    def check(self, spec: Spec) -> None:
        check_offline(spec)
        assert self.session.workspace

    def connect(self, spec: Spec) -> Connection:
        self.check(spec)
        # This reads the target, its size and its quota as well.
        self.resources.preview_environment(spec)
        Blobs(self.session).properties(folder_of(spec.name))
        claim_home(self._connection.home)
        login = self.session.login
        found = {key: getattr(login, key) for key in ("subscription_id", "resource_group", "workspace_name")}
        return self._connection.model_copy(update={"azure": self._connection.azure.model_copy(update=found)})

    def request_for(self, file: Submission) -> JobRequest:
        if file.job and (found := obstacles(file.job)):
            raise UsageError("\n".join(found))
        for notice in notices(file.job) if file.job else ():
            emit(Note(notice))
        request, code = azure_request(file)
        check_loads(request.document or {}, file.path)
        assert self.session.workspace
        self.resources.ensure_code(code)
        return request

    def drain_queue(self, queue: str) -> int:
        from retrainer.backends.azure.queues import drain

        return drain(self.session, queue)

    def in_use(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """Nothing is removed from Azure. Reports and a temporary Prefect server need the state folder."""
        claim_home(self._connection.home)
        return nullcontext()
