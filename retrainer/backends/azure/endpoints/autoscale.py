"""Carries a managed deployment's autoscale rules over to its successor. Azure ties them to one deployment."""

import json
import re
from contextlib import suppress
from typing import Any

from retrainer.backends.azure.client import arm
from retrainer.backends.azure.client.errors import ForbiddenError, NotFoundError, NotRegisteredError
from retrainer.backends.azure.client.session import Session
from retrainer.core.base.damage import note_once
from retrainer.core.base.events import Output, emit
from retrainer.core.errors import RetrainerError

_VERSION = "api-version=2022-10-01"
_ROLE = "Monitoring Contributor on the workspace's resource group"


class Autoscale:
    """The rules of one endpoint's deployments."""

    def __init__(self, session: Session, endpoint: str) -> None:
        self._session, self._endpoint, workspace = session, endpoint, str(session.workspace.id)
        self._deployments = f"{workspace}/onlineEndpoints/{endpoint}/deployments"
        self._settings = (
            f"{workspace.partition('/providers/')[0]}/providers/Microsoft.Insights/autoscalesettings"
        )

    def setting_of(self, deployment: str) -> dict[str, Any] | None:
        try:
            found = arm.read_all(self._session, "read the autoscale rules", f"{self._settings}?{_VERSION}")
        except (NotFoundError, NotRegisteredError):
            return None
        except ForbiddenError:
            note_once(f"If {self._endpoint} has autoscale rules, a rollout keeps them only with {_ROLE}.")
            return None
        wanted = f"{self._deployments}/{deployment}".lower()
        return next(
            (each for each in found if each["properties"].get("targetResourceUri", "").lower() == wanted),
            None,
        )

    def carry_over(self, old: str, new: str) -> None:
        """Does nothing if the old one has no rules, or the new one has some."""
        if (setting := self.setting_of(old)) is None or self.setting_of(new):
            return
        # Each rule's metric names the deployment too, by its id or as a dimension of the endpoint's.
        text = re.sub(
            rf'(?i)(/deployments/|"){re.escape(old)}(?=")', rf"\g<1>{new}", json.dumps(setting["properties"])
        )
        body = {key: setting.get(key) for key in ("location", "tags")}
        body["properties"] = json.loads(text) | {"name": self._name(new)}
        try:
            arm.send(self._session, f"copy the autoscale rules of {old}", "PUT", self._copy_for(new), body)
        except ForbiddenError as error:
            raise RetrainerError(error.cause, f"It needs {_ROLE}.") from None
        emit(Output(f"{self._endpoint}: {new} has the autoscale rules of {old}."))

    def forget(self, deployment: str) -> None:
        """Deletes our own copy, for a deployment that is gone."""
        with suppress(RetrainerError):
            if (found := self.setting_of(deployment)) and found["name"] == self._name(deployment):
                arm.send(self._session, "delete the autoscale rules", "DELETE", self._copy_for(deployment))

    def _name(self, deployment: str) -> str:
        return f"retrainer-{self._endpoint}-{deployment}"

    def _copy_for(self, deployment: str) -> str:
        return f"{self._settings}/{self._name(deployment)}?{_VERSION}"
