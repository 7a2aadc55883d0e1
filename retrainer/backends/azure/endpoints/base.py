"""What online and batch endpoints have in common: the SDK's operations on them have the same shape."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from azure.ai.ml import MLClient
from azure.core.polling import LROPoller

from retrainer.backends.azure.client.errors import ConflictError, NotFoundError
from retrainer.backends.azure.client.session import Session, silence_sdk
from retrainer.backends.azure.storage_format import PIPELINE_TAG
from retrainer.core.base.events import Output, emit
from retrainer.core.errors import TransientError
from retrainer.core.records import Deployment, Endpoint
from retrainer.core.spec import Spec
from retrainer.core.workspace.endpoints import version_in

POLL_SECONDS: float = 10
# A first deployment waits for its image to be built.
WAIT_SECONDS = 3600


class AzureEndpoints(ABC):
    def __init__(self, session: Session) -> None:
        self._session = session

    @abstractmethod
    def _endpoints(self, client: MLClient) -> Any: ...

    @abstractmethod
    def _deployments(self, client: MLClient) -> Any: ...

    @abstractmethod
    def _definition(self, spec: Spec, name: str) -> Any:
        """The SDK's endpoint, to be created."""

    @abstractmethod
    def _traffic(self, endpoint: Any) -> Mapping[str, int]: ...

    @abstractmethod
    def _set_traffic(self, endpoint: Any, traffic: Mapping[str, int]) -> None: ...

    def get(self, name: str) -> Endpoint | None:
        return self._record(found) if (found := self._find(name)) else None

    def made_by(self, owner: str) -> list[str]:
        found = self._session.find("list the endpoints", lambda client: [*self._endpoints(client).list()])
        return [each.name for each in found or () if (each.tags or {}).get(PIPELINE_TAG) == owner]

    def ensure(self, spec: Spec, name: str) -> Endpoint:
        found = self._settled(name)
        if found and _has_failed(found) and (record := self._record(found)).owner and not record.deployments:
            # Azure cannot repair one whose creation failed.
            self.delete(name)
            found = None
        if found is None:
            self._change(
                f"create the endpoint {name}",
                lambda client: self._endpoints(client).begin_create_or_update(self._definition(spec, name)),
            )
            found = self._settled(name)
        if found is None:
            raise TransientError(f"The endpoint {name} was created but cannot be found.", "Run this again.")
        return self._record(found)

    def route(self, name: str, traffic: Mapping[str, int]) -> None:
        def begin(client: MLClient) -> Any:
            # As it is, so that nothing else about it changes.
            self._set_traffic(endpoint := self._endpoints(client).get(name), traffic)
            return self._endpoints(client).begin_create_or_update(endpoint)

        self._change(f"move the traffic of {name}", begin)

    def remove(self, name: str, deployment: str) -> None:
        with suppress(NotFoundError):
            self._change(
                f"delete the deployment {deployment}",
                lambda client: self._deployments(client).begin_delete(deployment, name),
            )

    def delete(self, name: str) -> None:
        self._settled(name)
        with suppress(NotFoundError):
            self._change(
                f"delete the endpoint {name}", lambda client: self._endpoints(client).begin_delete(name)
            )

    def _create_deployment(self, name: str, load: Callable[[], Any]) -> None:
        self._change(
            f"create the deployment {name}",
            lambda client: self._deployments(client).begin_create_or_update(load()),
        )

    def _change(self, doing: str, begin: Callable[[MLClient], LROPoller[Any]]) -> None:
        def carry_out(client: MLClient) -> None:
            # The SDK's poller prints a dot at each look.
            with silence_sdk():
                (poller := begin(client)).wait(WAIT_SECONDS)
            if not poller.done():
                raise TransientError(f"Azure has yet to {doing}.", "Run this again later.")

        try:
            self._session.call(doing, carry_out)
        except ConflictError as error:
            # ARM takes one change at a time: another machine's, or ours that the SDK has sent twice.
            raise TransientError(error.cause, "Run this again.") from None

    def _find(self, name: str) -> Any:
        return self._session.find(
            f"read the endpoint {name}", lambda client: self._endpoints(client).get(name)
        )

    def _listed(self, name: str) -> list[Any]:
        found = self._session.find(
            f"list the deployments of {name}", lambda c: [*self._deployments(c).list(name)]
        )
        return found or []

    def _settled(self, name: str) -> Any:
        """A run that died may have left a change under way."""
        began, said = time.monotonic(), False
        while (found := self._find(name)) and any(map(_is_changing, [found, *self._listed(name)])):
            if time.monotonic() - began > WAIT_SECONDS:
                raise TransientError(f"Azure is still changing the endpoint {name}.", "Run this again later.")
            if not said:
                emit(Output(f"{name}: waiting for a change that Azure has under way."))
                said = True
            time.sleep(POLL_SECONDS)
        return found

    def _record(self, endpoint: Any) -> Endpoint:
        traffic = self._traffic(endpoint)
        deployments = [
            Deployment(
                name=each.name,
                version=version_in(each.name),
                state="changing" if _is_changing(each) else "failed" if _has_failed(each) else "ready",
                traffic=traffic.get(each.name, 0),
            )
            for each in self._listed(endpoint.name)
        ]
        return Endpoint(
            name=endpoint.name,
            url=endpoint.scoring_uri or "",
            owner=(endpoint.tags or {}).get(PIPELINE_TAG, ""),
            deployments=tuple(deployments),
        )


def _is_changing(resource: Any) -> bool:
    return resource.provisioning_state in ("Creating", "Updating", "Scaling", "Deleting")


def _has_failed(resource: Any) -> bool:
    return resource.provisioning_state in ("Failed", "Canceled")
