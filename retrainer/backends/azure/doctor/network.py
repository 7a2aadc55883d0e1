"""Whether a workspace's managed network lets Azure build images and start endpoints."""

from fnmatch import fnmatch
from typing import Any

from retrainer.core.errors import RetrainerError
from retrainer.core.records.diagnosis import Observation
from retrainer.core.spec import Spec

# Microsoft's base images install from these.
_PACKAGE_HOSTS = ("pypi.org", "files.pythonhosted.org", "conda.anaconda.org")


def check_network(workspace: Any, spec: Spec) -> Observation | str:
    network = workspace.managed_network
    if (mode := _plain(network and network.isolation_mode)) in ("none", "disabled"):
        return "the workspace has no managed network"
    where, online = f"--name {workspace.name} --resource-group {workspace.resource_group}", spec.deploy.online
    if online and not online.compute and _plain(network.status and network.status.status) != "active":
        raise RetrainerError(
            "The workspace's managed network is not provisioned, which an online endpoint needs.",
            f"Run: az ml workspace provision-network {where}",
        )
    if not (keys := _keys_that_build(spec)):
        return "the spec needs no image built inside the managed network"
    instead = f"Or name environments that exist, in {' and '.join(keys)}."
    allowed = [str(getattr(rule, "destination", "")).lower() for rule in network.outbound_rules or ()]
    blocked = [host for host in _PACKAGE_HOSTS if not any(fnmatch(host, each) for each in allowed)]
    if blocked and mode == "allowonlyapprovedoutbound":
        detail, remedy = (
            f"No outbound rule lets an image's build reach {', '.join(blocked)}.",
            f"Add FQDN rules. {instead}",
        )
        if spec.environment.is_default:
            raise RetrainerError(detail, remedy)
        # The spec's own packages may come from a private feed.
        return Observation(detail=detail, remedy=remedy, warns=True)
    if not workspace.image_build_compute:
        return Observation(
            detail="The workspace names no compute to build images on, which a private registry needs.",
            remedy=f"Run: az ml workspace update {where} --image-build-compute CLUSTER. {instead}",
            warns=True,
        )
    return f"images are built on {workspace.image_build_compute}, which can reach the packages"


def _keys_that_build(spec: Spec) -> list[str]:
    section, online = spec.environment, spec.deploy.online
    has_own_jobs = not spec.data.is_local or spec.monitor or spec.deploy.batch
    builds = {
        "environment": section.is_default or section.declares_packages or section.build,
        "azure.environment": has_own_jobs and not spec.azure.environment,
        "deploy.online.environment": online and not online.environment,
    }
    return [key for key, does in builds.items() if does]


def _plain(value: object) -> str:
    """The SDK gives an enum, or a string in either of two spellings."""
    return str(getattr(value, "value", value)).lower().replace("_", "")
