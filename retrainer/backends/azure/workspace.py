"""An Azure workspace, put together."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from retrainer.backends.azure.approvals import AzureApprovals
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.login import login_for
from retrainer.backends.azure.client.session import Session, session_for
from retrainer.backends.azure.endpoints.batch import AzureBatch
from retrainer.backends.azure.endpoints.online import AzureOnline
from retrainer.backends.azure.jobs import AzureJobs
from retrainer.backends.azure.models import AzureModels
from retrainer.backends.azure.preflight import check_offline
from retrainer.backends.azure.resources import AzureResources
from retrainer.backends.azure.service_limits import spec_beyond_limits
from retrainer.backends.azure.submission.job_files import azure_request, notices, obstacles
from retrainer.backends.azure.submission.submit import check_loads
from retrainer.backends.azure.targets import AzureTargets
from retrainer.core.doctor.diagnostics import Diagnostics
from retrainer.core.errors import UsageError
from retrainer.core.events import Note, emit
from retrainer.core.monitoring.store import MonitorStore
from retrainer.core.records import Compute, Connection, JobRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.system.state_dir import claim_home, open_home


class AzureWorkspace:
    def __init__(self, connection: Connection, block: Mapping[str, str]) -> None:
        self._connection, self._block = connection, block
        open_home(connection.home)

    @cached_property
    def session(self) -> Session:
        return session_for(login_for(self._connection, self._block))

    @cached_property
    def resources(self) -> AzureResources:
        return AzureResources(self.session)

    @cached_property
    def jobs(self) -> AzureJobs:
        return AzureJobs(self.session)

    @cached_property
    def models(self) -> AzureModels:
        return AzureModels(self.session, self._connection.home)

    @cached_property
    def targets(self) -> AzureTargets:
        return AzureTargets(self.session)

    @cached_property
    def online(self) -> AzureOnline:
        return AzureOnline(self.session, self.models)

    @cached_property
    def batch(self) -> AzureBatch:
        return AzureBatch(self.session)

    @cached_property
    def monitoring(self) -> MonitorStore:
        from retrainer.backends.azure.monitor_store import AzureMonitorStore

        return AzureMonitorStore(self.session)

    @cached_property
    def approvals(self) -> AzureApprovals:
        return AzureApprovals(self.session)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        from retrainer.backends.azure.doctor.diagnostics import AzureDiagnostics

        return AzureDiagnostics(self)

    def check(self, spec: Spec) -> None:
        check_offline(spec)
        assert self.session.workspace

    def beyond_limits(self, spec: Spec, compute: Compute) -> list[str]:
        return list(spec_beyond_limits(spec, compute))

    def connect(self, spec: Spec) -> Connection:
        self.check(spec)
        # This reads the target, its size and its quota as well.
        self.resources.preview_environment(spec)
        Blobs(self.session).properties(folder_of(spec.name))
        claim_home(self._connection.home)
        login = self.session.login
        found = {key: getattr(login, key) for key in ("subscription_id", "resource_group", "workspace_name")}
        return self._connection.model_copy(update={"azure": self._connection.azure.model_copy(update=found)})

    def warm_up(self) -> None:
        """A job starts cold on its node."""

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
