"""Which workspace is meant, and whom to log in as."""

import json
import os
import pkgutil
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from azure.core.credentials import AccessToken, TokenCredential

from retrainer.backends.azure.client import sdk_private
from retrainer.core.errors import UsageError
from retrainer.core.records import Connection

FACTORY_VARIABLE = "RETRAINER_AZURE_CREDENTIAL"

# The second of each is what Azure ML sets on its own compute.
_COORDINATES = {
    "subscription_id": ("AZURE_SUBSCRIPTION_ID", "AZUREML_ARM_SUBSCRIPTION"),
    "resource_group": ("AZURE_RESOURCE_GROUP", "AZUREML_ARM_RESOURCEGROUP"),
    "workspace_name": ("AZUREML_WORKSPACE_NAME", "AZUREML_ARM_WORKSPACE_NAME"),
}
_CONFIG_FILES = (".azureml/config.json", "aml_config/config.json", "config.json")
# The SDK's own policy asks for a new token this long before the old one ends.
_MARGIN_SECONDS = 300


@dataclass(frozen=True)
class Login:
    subscription_id: str
    resource_group: str
    workspace_name: str
    credential: str
    tenant_id: str | None
    client_id: str | None
    client_secret: str | None = field(repr=False)


def login_for(connection: Connection, block: Mapping[str, str]) -> Login:
    """Each setting comes from the first that has it: the spec, the block, the environment, config.json."""
    given = {**block, **connection.azure.model_dump(exclude_none=True)}
    where = {
        key: given.get(key) or next(filter(None, map(os.environ.get, variables)), "")
        for key, variables in _COORDINATES.items()
    }
    if not all(where.values()):
        config = _config_near(connection.folder or Path.cwd())
        where = {key: value or config.get(key, "") for key, value in where.items()}
    if missing := [key for key, value in where.items() if not value]:
        raise UsageError(
            f"The Azure workspace is not known: nothing gives its {', '.join(missing)}.",
            f"Set them under azure in the spec, or set {', '.join(_COORDINATES[key][0] for key in missing)}, "
            "or put the workspace's config.json beside the spec.",
        )
    for key, value in where.items():
        if not re.fullmatch(r"[\w().-]+", value):
            raise UsageError(f"The Azure {key} is not a valid name.", "Copy it from the workspace's page.")
    return Login(
        **where,
        credential=given.get("credential")
        or ("service_principal" if "client_secret" in block else "default"),
        tenant_id=given.get("tenant_id") or os.environ.get("AZURE_TENANT_ID"),
        client_id=given.get("client_id") or os.environ.get("AZURE_CLIENT_ID"),
        client_secret=block.get("client_secret") or os.environ.get("AZURE_CLIENT_SECRET"),
    )


def credential_for(login: Login) -> TokenCredential:
    """Making a credential asks nobody for a token."""
    if factory := os.environ.get(FACTORY_VARIABLE):
        try:
            make = pkgutil.resolve_name(factory)
        except (ImportError, AttributeError, ValueError) as error:
            raise UsageError(
                f"{FACTORY_VARIABLE} cannot be imported ({type(error).__name__}).",
                "Write it as module:function.",
            ) from None
        own: TokenCredential = make()
        return own
    from azure import identity

    if login.credential == "managed_identity":
        return identity.ManagedIdentityCredential(client_id=login.client_id)
    # azure-identity does not read the SDK's choice of cloud.
    authority = os.environ.get("AZURE_AUTHORITY_HOST") or sdk_private.authority().rstrip("/")
    if login.credential == "default":
        return identity.DefaultAzureCredential(
            managed_identity_client_id=login.client_id, authority=authority
        )
    certificate = os.environ.get("AZURE_CLIENT_CERTIFICATE_PATH")
    try:
        if login.tenant_id and login.client_id and login.client_secret:
            return identity.ClientSecretCredential(
                login.tenant_id, login.client_id, login.client_secret, authority=authority
            )
        if login.tenant_id and login.client_id and certificate:
            password = os.environ.get("AZURE_CLIENT_CERTIFICATE_PASSWORD")
            return identity.CertificateCredential(
                login.tenant_id, login.client_id, certificate, password=password, authority=authority
            )
    except ValueError as error:
        raise UsageError(f"The service principal's settings are not valid: {error}") from None
    raise UsageError(
        "A service principal needs a tenant id, a client id, and a secret or a certificate.",
        "Set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or name a block in azure.block.",
    )


def _config_near(folder: Path) -> dict[str, str]:
    """The nearest config.json that is Azure's. Many programs have a file of that name."""
    for path in (parent / name for parent in (folder, *folder.parents) for name in _CONFIG_FILES):
        try:
            config = json.loads(path.read_bytes())
        except OSError:
            continue
        except ValueError:
            # Going on could pick another workspace from a folder above.
            if path.parent.name in (".azureml", "aml_config") or b"workspace_name" in path.read_bytes():
                raise UsageError(f"{path} is not valid JSON.", "Download it again from the portal.") from None
            continue
        if not isinstance(config, dict):
            continue
        if len(scope := str(config.get("Scope", "")).split("/")) > 8:
            return dict(zip(_COORDINATES, (scope[2], scope[4], scope[8]), strict=True))
        if "workspace_name" in config:
            return {key: str(config[key]).strip() for key in _COORDINATES if config.get(key)}
    return {}


class TokenCache:
    """The Azure CLI's credential keeps no token, and starts `az` for each call."""

    def __init__(self, credential: TokenCredential) -> None:
        self._credential, self._lock = credential, threading.Lock()
        self._tokens: dict[tuple[object, ...], AccessToken] = {}

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        key = (*scopes, options.get("tenant_id"))
        with self._lock:
            held = self._tokens.get(key)
            # Claims come with a challenge, which the token in hand has failed.
            if held is None or options.get("claims") or held.expires_on - time.time() < _MARGIN_SECONDS:
                held = self._tokens[key] = self._credential.get_token(*scopes, **options)
            return held

    def clear(self) -> None:
        with self._lock:
            self._tokens.clear()
