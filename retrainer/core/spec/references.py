"""Azure ML's ways of naming what a workspace or a registry already holds."""

import re
from dataclasses import dataclass

_NAME = r"(?P<name>[A-Za-z0-9][\w.-]*)"
_VERSION = r"(?P<version>[\w.-]+)"
_SHORT = re.compile(rf"azureml:{_NAME}(?:@latest|:{_VERSION})", re.ASCII)
_LONG = re.compile(
    rf"azureml://(?:registries/(?P<registry>[\w-]+)/)?environments/{_NAME}"
    rf"(?:/labels/latest|/versions/{_VERSION})?",
    re.ASCII,
)
_DATASTORE = re.compile(
    r"azureml://(?:subscriptions/[^/]+/resourcegroups/[^/]+/(?:providers/[^/]+/)?workspaces/(?P<workspace>[^/]+)/)?"
    r"datastores/(?P<datastore>\w+)/paths/(?P<path>[^?\0]*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reference:
    """A version of an asset. No version means the latest."""

    name: str
    version: str | None
    registry: str | None = None

    def __str__(self) -> str:
        if self.registry:
            which = f"versions/{self.version}" if self.version else "labels/latest"
            return f"azureml://registries/{self.registry}/environments/{self.name}/{which}"
        return f"azureml:{self.name}:{self.version}" if self.version else f"azureml:{self.name}@latest"


@dataclass(frozen=True)
class DatastorePath:
    datastore: str
    path: str
    workspace: str | None = None

    def __str__(self) -> str:
        return f"azureml://datastores/{self.datastore}/paths/{self.path}"

    def __truediv__(self, name: str) -> "DatastorePath":
        return DatastorePath(self.datastore, f"{self.path.rstrip('/')}/{name}".lstrip("/"))


def asset_reference(text: str) -> Reference | None:
    match = _SHORT.fullmatch(text)
    return Reference(**match.groupdict()) if match else None


def environment_reference(text: str) -> Reference | None:
    match = _SHORT.fullmatch(text) or _LONG.fullmatch(text)
    return Reference(**match.groupdict()) if match else None


def datastore_path(text: str) -> DatastorePath | None:
    match = _DATASTORE.fullmatch(text)
    return DatastorePath(**match.groupdict()) if match else None
