"""The checks of an Azure workspace."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from retrainer.backends.azure.client import arm
from retrainer.backends.azure.client.blobs import Blobs, datastore, folder_of
from retrainer.backends.azure.client.errors import (
    BLOB_ROLE,
    ENDPOINT_PROVIDERS,
    QUOTA_REMEDY,
    ForbiddenError,
    NotFoundError,
    registering,
)
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.doctor.assumptions import probe_assumptions
from retrainer.backends.azure.doctor.cleanup import clean_up
from retrainer.backends.azure.doctor.network import check_network
from retrainer.backends.azure.endpoints.batch import batch_cluster, on_batch_compute
from retrainer.backends.azure.provisioning import compute
from retrainer.backends.azure.provisioning.definition import CREATABLE, intended_compute
from retrainer.backends.azure.provisioning.region import UNCHECKED, read_region
from retrainer.backends.azure.provisioning.targets import find_target
from retrainer.backends.azure.service_limits import check_offline
from retrainer.backends.azure.submission import job_identity
from retrainer.core.doctor.checks import observe_compute, observe_online
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.records import Compute
from retrainer.core.records.diagnosis import Assumption, Observation
from retrainer.core.records.formatting import counted
from retrainer.core.spec import Spec
from retrainer.core.spec.references import DatastorePath
from retrainer.core.workspace.protocols import Diagnostics, Workspace
from retrainer.programs.common.errors import listed

SCIENTIST, OPERATOR = "AzureML Data Scientist", "AzureML Compute Operator"
_WORKSPACES = "Microsoft.MachineLearningServices/workspaces"
_WRITE_BLOBS = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/write"
_OF_EVERY_RUN = ("jobs/write", "data/versions/write", "environments/versions/write", "models/versions/write")
_API_VERSION = "2022-04-01"


class AzureDiagnostics(Diagnostics):
    def __init__(self, workspace: Workspace, session: Session) -> None:
        self._workspace, self._session = workspace, session

    def checks(self, spec: Spec) -> dict[str, Callable[[], Observation | str]]:
        return {
            "login": self._login,
            "roles": partial(self._roles, spec),
            "storage": partial(self._storage, spec),
            "job storage": partial(self._job_storage, spec),
            "mlflow": partial(self._mlflow, spec),
            "compute": partial(self._compute, spec),
            "network": lambda: check_network(self._session.workspace, spec),
            "online endpoint": lambda: observe_online(self._workspace, spec, self._online(spec)),
            "batch endpoint": lambda: observe_compute(batch_cluster(self._session, spec)),
        }

    def _login(self) -> str:
        session, workspace = self._session, self._session.workspace
        # ARM describes even a workspace whose private link refuses every other call.
        with suppress(ForbiddenError):
            datastore(session, job_identity.SYSTEM_DATASTORES[0])
        return f"{workspace.name} in {workspace.location} accepts the {session.login.credential} credential"

    def _roles(self, spec: Spec) -> Observation | str:
        needed = dict.fromkeys(
            [*_OF_EVERY_RUN, *(f"{k}Endpoints/write" for k in spec.deploy.kinds)], SCIENTIST
        )
        if self._creates_compute(spec):
            needed["computes/write"] = OPERATOR
        try:
            held = permissions_at(self._session, str(self._session.workspace.id))
        except (ForbiddenError, UsageError) as error:
            return Observation(detail=error.cause, remedy=f"Make sure that it has {SCIENTIST}.", warns=True)
        if lacking := [action for action in needed if not held.allow(f"{_WORKSPACES}/{action}")]:
            roles = " and ".join(dict.fromkeys(needed[action] for action in lacking))
            raise RetrainerError(
                f"This identity lacks {', '.join(lacking)} on the workspace.", f"Give it {roles} there."
            )
        return "this identity may create all that the spec needs"

    def _storage(self, spec: Spec) -> Observation | str:
        blobs, names = Blobs(self._session), job_identity.SYSTEM_DATASTORES
        for name in names:
            blobs.under(DatastorePath(name, f"{folder_of(spec.name).path}/doctor"))
        if not any(map(blobs.uses_login, names)):
            return "the workspace's storage can be read, with its own keys"
        container = getattr(datastore(self._session, names[0]), "container_name", "")
        scope = f"{self._session.workspace.storage_account}/blobServices/default/containers/{container}"
        remedy = f"It needs {BLOB_ROLE} on the storage account."
        try:
            writable = permissions_at(self._session, scope).allow(_WRITE_BLOBS, data=True)
        except (ForbiddenError, UsageError):
            return Observation(
                detail="your login can read it, but writing was not checked", remedy=remedy, warns=True
            )
        if not writable:
            raise RetrainerError("The storage gives no keys, and this identity may only read it.", remedy)
        return "the workspace's storage gives no keys, and your login may read and write it"

    def _job_storage(self, spec: Spec) -> Observation | str:
        session, target = self._session, self._target(spec)
        paths = [str(each) for each in (spec.data.path, spec.split.path) if each]
        if not (keyless := job_identity.keyless_datastores(session, paths)):
            return "the datastores hold credentials, which jobs use"
        cause = f"There is no key in {listed(keyless)}"
        asked = str((spec.train.identity or {}).get("type", "")).lower().replace("_", "")
        has_own = job_identity.has_identity(session, target) or (
            spec.compute.identity is not None and find_target(session, target) is None
        )
        if asked != "useridentity" and has_own:
            return Observation(
                detail=f"{cause}, so jobs use the managed identity of {target}, whose roles cannot be read.",
                remedy=f"That identity needs {BLOB_ROLE} on the storage.",
                warns=True,
            )
        if asked not in ("", "useridentity"):
            raise RetrainerError(
                f"{cause}, and {target} has no managed identity, so jobs fail with NoIdentityOnCompute.",
                "Remove train.identity, so that jobs use your login, or give the compute an identity.",
            )
        why = "train.identity says so" if asked else f"{target} has no identity"
        for name in keyless:
            try:
                Blobs(session).properties(DatastorePath(name, folder_of(spec.name).path))
            except ForbiddenError:
                raise RetrainerError(
                    f"{cause} and {why}, so jobs use your login, which may not read {name}.",
                    f"Give {BLOB_ROLE} on that storage to your login, or to an identity of the compute.",
                ) from None
        return f"{cause} and {why}, so jobs use your login"

    def _mlflow(self, spec: Spec) -> str:
        session = self._session
        session.call("reach MLflow", lambda _: session.mlflow.search_experiments(max_results=1))
        versions = session.find(f"list the versions of {spec.name}", lambda c: [*c.models.list(spec.name)])
        return f"the tracking server answers, and the registry has {counted(len(versions or ()), 'version')}"

    def _compute(self, spec: Spec) -> Observation:
        check_offline(spec)
        target = self._workspace.resources.preview_compute(spec)
        return observe_compute(target, self._quota(spec, target))

    def _quota(self, spec: Spec, compute: Compute) -> list[str]:
        """Warnings about a target that has no size, so that its preview could check no quota."""
        if compute.size or compute.type != "serverless":
            return []
        if (region := read_region(self._session, str(self._session.workspace.location))) is None:
            return [UNCHECKED]
        nodes = spec.train.resources.instance_count
        if region.sizes and not any(
            region.has_quota(each, nodes, spot=compute.spot) for each in region.sizes
        ):
            raise RetrainerError(f"No size has quota for a job in {region.location}.", QUOTA_REMEDY)
        return []

    def _online(self, spec: Spec) -> list[str]:
        wanted, found = spec.deploy.online, list[str]()
        assert wanted is not None
        if not wanted.compute and (missing := list(filter(self._is_unregistered, ENDPOINT_PROVIDERS))):
            found.append(
                f"A first endpoint may fail without {' and '.join(missing)}. {registering(missing)}."
            )
        if "user" in str((wanted.identity or {}).get("type")).lower():
            storage = BLOB_ROLE if spec.monitor else "Storage Blob Data Reader"
            found.append(
                "Azure gives a user-assigned identity no role by itself. The endpoint's needs AcrPull on the "
                f"registry, {storage} on the storage, and AzureML Metrics Writer (preview) on the workspace."
            )
        return found

    def _is_unregistered(self, provider: str) -> bool:
        subscription = self._session.login.subscription_id
        path = f"/subscriptions/{subscription}/providers/{provider}?api-version=2021-04-01"
        with suppress(ForbiddenError, NotFoundError):
            found = arm.send(self._session, f"read the provider {provider}", "GET", path)
            return bool(found["registrationState"] != "Registered")
        return False

    def smoke_compute(self, spec: Spec) -> dict[str, Any] | str:
        target = self._workspace.resources.preview_compute(spec)
        if target.reused and target.type in ("amlcompute", "kubernetes") and not target.has_gpu:
            return f"azureml:{target.name}"
        # With a size, so that it has a price.
        region = read_region(self._session, str(self._session.workspace.location))
        size = region and region.default_size("amlcompute", 1)
        return {"type": "serverless", "size": size.name if size else None}

    def assumptions(self, smoke: Spec) -> list[Assumption]:
        return probe_assumptions(self._workspace, self._session, smoke)

    def clean_up(self, name: str) -> str:
        clean_up(self._workspace, self._session, name)
        return f"the files of {name} are deleted, and its jobs and assets archived, since Azure deletes none"

    def _target(self, spec: Spec) -> str:
        """The name of the spec's compute, even if it has too little quota."""
        found = compute.existing_target(self._session, spec)
        return str(found.name) if found else intended_compute(spec).name

    def _creates_compute(self, spec: Spec) -> bool:
        places = [spec, *([on_batch_compute(spec)] if spec.deploy.batch else [])]
        with suppress(ForbiddenError, NotFoundError):
            return any(
                each.compute.type in CREATABLE and compute.existing_target(self._session, each) is None
                for each in places
            )
        return False


@dataclass(frozen=True)
class Permissions:
    """One grant for each role that the caller has at a scope. A role's exceptions hold only for that role."""

    grants: tuple[dict[str, Any], ...]

    def allow(self, action: str, *, data: bool = False) -> bool:
        given, withheld = ("dataActions", "notDataActions") if data else ("actions", "notActions")
        return any(
            _covers(grant.get(given) or (), action) and not _covers(grant.get(withheld) or (), action)
            for grant in self.grants
        )


def permissions_at(session: Session, scope: str) -> Permissions:
    """`scope` is a resource's ARM id."""
    path = f"{scope}/providers/Microsoft.Authorization/permissions?api-version={_API_VERSION}"
    return Permissions(tuple(arm.read_all(session, "read its own permissions", path)))


def _covers(patterns: Iterable[str], action: str) -> bool:
    """In Azure's patterns `a/*/b` also covers `a/b`."""
    expressions = (re.escape(each).replace(r"/\*/", "/(.*/)?").replace(r"\*", ".*") for each in patterns)
    return any(re.fullmatch(each, action, re.IGNORECASE) for each in expressions)
