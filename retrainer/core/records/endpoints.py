"""Endpoints, and the deployments behind them."""

from pathlib import Path
from typing import Literal

from retrainer.core.records.base import Record


class Deployment(Record):
    """One version of a model behind an endpoint."""

    name: str
    # Of the model. None for a deployment that retrainer did not make.
    version: int | None
    state: Literal["ready", "changing", "failed"]
    # A percentage. A batch endpoint's default deployment has it all.
    traffic: int = 0


class Endpoint(Record):
    """An online or batch endpoint, as the workspace has it now."""

    name: str
    url: str
    # The name of the spec that made it. Empty if none did.
    owner: str
    deployments: tuple[Deployment, ...] = ()

    @property
    def traffic(self) -> dict[str, int]:
        return {each.name: each.traffic for each in self.deployments if each.traffic}

    def deployment(self, name: str) -> Deployment | None:
        return next((each for each in self.deployments if each.name == name), None)


class Serving(Record):
    """An endpoint that has been made to serve the champion. It holds no key.

    Attributes:
        name: The endpoint's name.
        url: Where requests go.
        version: The version of the model that it serves.
        deployment: The name of the deployment that has its traffic.
        changed: This call changed the endpoint.
    """

    name: str
    url: str
    version: int
    deployment: str
    changed: bool


class Deployed(Record):
    """The result of `deploy`.

    Attributes:
        online: The online endpoint. None if the spec has none.
        batch: The batch endpoint. None if the spec has none.
    """

    online: Serving | None = None
    batch: Serving | None = None


class BatchResult(Record):
    """The result of `score_batch` and `score_rows`.

    Attributes:
        path: The CSV file of predictions.
        rows: How many rows were scored.
        version: The version of the model that scored them.
    """

    path: Path
    rows: int
    version: int
