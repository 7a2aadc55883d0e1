"""The SDK's clients for one login, and the one door through which they are called."""

import io
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from azure.ai.ml import MLClient
from azure.ai.ml.entities import Workspace

from retrainer.backends.azure.client.errors import NotFoundError, TokenRefusedError, translate_error
from retrainer.backends.azure.client.login import Login, TokenCache, credential_for
from retrainer.core.base.retry import retry
from retrainer.core.errors import RetrainerError, UsageError

if TYPE_CHECKING:
    from mlflow import MlflowClient

T = TypeVar("T")

RETRY_DELAYS = (0.5, 1.0, 2.0)

# They write straight to standard error, about classes and attributes that the SDK itself uses.
for _logger in ("azure.ai.ml", "msrest.serialization"):
    logging.getLogger(_logger).setLevel(logging.ERROR)
_streams = threading.RLock()


class Session:
    def __init__(self, login: Login) -> None:
        self.login = login
        self._client: MLClient | None = None

    @cached_property
    def credential(self) -> TokenCache:
        return TokenCache(credential_for(self.login))

    def call(self, doing: str, action: Callable[[MLClient], T]) -> T:
        """Runs `action`, and raises only our own errors. It must read a paged list to its end."""
        try:
            return self._once(doing, action)
        except TokenRefusedError:
            # A client keeps its token until the time written on it, whatever the service now thinks.
            self._client = None
            self.credential.clear()
            return self._once(doing, action)

    def find(self, doing: str, action: Callable[[MLClient], T]) -> T | None:
        # Or a workspace that does not exist would look like an empty one.
        assert self.workspace
        try:
            return self.call(doing, action)
        except NotFoundError:
            return None

    def create(
        self, doing: str, action: Callable[[MLClient], object], *, exists: Callable[[], object]
    ) -> None:
        """A write may report an error and still have happened, or another process may have made it."""
        try:
            self.call(doing, action)
        except RetrainerError:
            if not exists():
                raise

    def new_client(self, **scope: Any) -> MLClient:
        # Without progress bars the SDK never checks its upload threads, and waits for ever on a failed one.
        return MLClient(self.credential, enable_telemetry=False, show_progress=True, **scope)

    @cached_property
    def workspace(self) -> Workspace:
        login = self.login
        try:
            found: Workspace = self.call(
                "read the workspace", lambda client: client.workspaces.get(login.workspace_name)
            )
        except NotFoundError:
            raise UsageError(
                f"There is no workspace {login.workspace_name} in resource group {login.resource_group} "
                f"of subscription {login.subscription_id}.",
                "Check those three names, and that the login is to that subscription's tenant.",
            ) from None
        return found

    @cached_property
    def mlflow(self) -> "MlflowClient":
        """Reading the workspace hands our credential to MLflow's plugin, which would else open a browser."""
        from mlflow import MlflowClient

        uri = self.workspace.mlflow_tracking_uri
        return MlflowClient(uri, uri)

    def log_artifacts(self, run_id: str, folder: Path, place: str) -> None:
        """Azure's plugin takes its login from MLflow's global URI, so that is ours during the upload."""
        import mlflow

        with _streams:
            before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
            mlflow.set_tracking_uri(self.mlflow.tracking_uri)
            try:
                self.mlflow.log_artifacts(run_id, str(folder), place)
            finally:
                mlflow.set_tracking_uri(before)  # type: ignore[arg-type]

    def _once(self, doing: str, action: Callable[[MLClient], T]) -> T:
        login = self.login
        try:
            self._client = self._client or self.new_client(
                subscription_id=login.subscription_id,
                resource_group_name=login.resource_group,
                workspace_name=login.workspace_name,
            )
            return action(self._client)
        except Exception as error:
            ours = (
                None
                if isinstance(error, RetrainerError)
                else translate_error(error, doing, [login.client_secret])
            )
            if ours is None:
                raise
            # Without the cause: Prefect logs a traceback whole, and its text may hold a signed URL.
            raise ours from None


def retry_storage_call(action: Callable[[], T]) -> T:
    """For storage calls, which the libraries do not repeat after a 429. The action must be safe to repeat."""
    return retry(action, RETRY_DELAYS)


@lru_cache(maxsize=8)
def session_for(login: Login) -> Session:
    """Tasks open the workspace anew, and a login can take seconds."""
    return Session(login)


@contextmanager
def silence_sdk() -> Iterator[None]:
    """For the SDK calls that print. The streams are the whole process's, so one thread at a time."""
    with _streams, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield
