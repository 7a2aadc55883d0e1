"""Whose identity a job reaches storage with.

A datastore that holds no key is read with the compute's managed identity. A job on compute that has none
fails, unless it is told to use the login that submitted it.
"""

from collections.abc import Iterable

from azure.ai.ml.entities import NoneCredentialConfiguration

from retrainer.backends.azure.client.blobs import datastore
from retrainer.backends.azure.client.errors import ForbiddenError, NotFoundError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning.targets import find_target
from retrainer.core.spec.references import asset_reference, datastore_path

# Every job's own data and outputs are in these.
SYSTEM_DATASTORES = ("workspaceblobstore", "workspaceartifactstore")
USER_IDENTITY, MANAGED_IDENTITY = {"type": "user_identity"}, {"type": "managed"}


def identity_for(session: Session, compute: str, paths: Iterable[str]) -> dict[str, str] | None:
    """The `identity` that a job with these inputs needs. None where Azure's default will do."""
    if not keyless_datastores(session, paths):
        return None
    if not has_identity(session, compute):
        return USER_IDENTITY
    # What serverless uses when nothing is said is not documented.
    return MANAGED_IDENTITY if compute == "serverless" else None


def has_identity(session: Session, compute: str) -> bool:
    """Serverless compute can use only the workspace's user-assigned identity."""
    if compute == "serverless":
        return bool(session.workspace.primary_user_assigned_identity)
    identity = getattr(find_target(session, compute), "identity", None)
    return identity is not None and str(identity.type).lower() != "none"


def keyless_datastores(session: Session, paths: Iterable[str]) -> list[str]:
    """Among the workspace's own, and those that these paths and data assets are in."""
    names = dict.fromkeys([*SYSTEM_DATASTORES, *filter(None, (_datastore_of(session, p) for p in paths))])
    return [name for name in names if _is_keyless(session, name)]


def _datastore_of(session: Session, path: str) -> str | None:
    if named := asset_reference(path):
        label = None if named.version else "latest"
        asset = session.find(f"read {named}", lambda c: c.data.get(named.name, named.version, label))
        path = str(asset.path) if asset else ""
    found = datastore_path(path)
    return found.datastore if found else None


def _is_keyless(session: Session, name: str) -> bool:
    try:
        return isinstance(datastore(session, name).credentials, NoneCredentialConfiguration | None)
    except (NotFoundError, ForbiddenError):
        # Azure says so itself, when it takes the job.
        return False
