"""The Prefect blocks that a spec may name: an Azure workspace's coordinates and login, and a Secret."""

from typing import Any, Literal

import httpx
from prefect.blocks.core import Block
from prefect.blocks.system import Secret
from prefect.settings import get_current_settings
from pydantic import Field, SecretStr

from retrainer.backends import open_workspace
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.records import Connection
from retrainer.core.workspace.protocols import Workspace
from retrainer.tasks.runtime.prefect_private import B, load_block


class AzureWorkspace(Block):
    """An Azure ML workspace for retrainer. A spec names it in `azure.block`."""

    _block_type_name = "Retrainer Azure Workspace"
    _block_type_slug = "retrainer-azure-workspace"

    subscription_id: str
    resource_group: str
    workspace_name: str
    credential: Literal["default", "managed_identity", "service_principal"] | None = Field(
        None, description="With a client secret, service_principal. Otherwise default."
    )
    tenant_id: str | None = None
    client_id: str | None = Field(None, description="Of a service principal or a user-assigned identity.")
    client_secret: SecretStr | None = None


def workspace_of(connection: Connection) -> Workspace:
    """Each task reads the block itself, so that its secret is never a parameter or a result."""
    if (name := connection.block) is None:
        return open_workspace(connection)
    block = _load(AzureWorkspace, name, "azure.block", "retrainer.tasks.AzureWorkspace(...)")
    values = {key: getattr(block, key) for key in AzureWorkspace.model_fields}
    values["client_secret"] = block.client_secret and block.client_secret.get_secret_value()
    return open_workspace(connection, {key: value for key, value in values.items() if value})


def read_secret(name: str) -> str:
    """The value of a Secret block that data.sql names."""
    block: Secret[Any] = _load(Secret, name, "data.sql", "prefect.blocks.system.Secret(value=...)")
    return str(block.get())


def _load(kind: type[B], name: str, key: str, example: str) -> B:
    if not get_current_settings().api.url:
        raise UsageError(
            f"{key} names {name!r}, but no Prefect server is configured.",
            "Set PREFECT_API_URL to the server that holds the block.",
        )
    try:
        return load_block(kind, name)
    except ValueError:
        raise UsageError(
            f"The Prefect server has no {kind.get_block_type_name()} block called {name!r}.",
            f"Save one with {example}.save(NAME).",
        ) from None
    except (httpx.HTTPError, RuntimeError) as error:
        raise TransientError(
            f"The Prefect server did not give the block {name!r} ({type(error).__name__}).", "Run this again."
        ) from None
