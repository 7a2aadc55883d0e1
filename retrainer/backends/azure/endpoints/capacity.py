"""The quota that a managed online deployment holds."""

import math
import re

from retrainer.backends.azure.provisioning.quota_and_prices import quota_remedy
from retrainer.backends.azure.provisioning.region import Region
from retrainer.core.records.formatting import counted
from retrainer.core.workspace.endpoints import EndpointQuota

# Azure holds no spare instances of these.
_NO_RESERVE = re.compile(r"(?i)standard_(nd.*|.*_[ah]100_.*)")


def reserved_instances(size: str, count: int) -> int:
    """Azure holds quota for a fifth more instances than run, for its own upgrades."""
    return count if _NO_RESERVE.fullmatch(size) else math.ceil(count * 6 / 5)


def endpoint_quota(region: Region, name: str, count: int, *, serving: bool) -> EndpointQuota | None:
    """With `serving`, a deployment exists, and stays while the next one starts. None for an unlisted size."""
    if (size := region.size(name)) is None or not size.cores:
        return None
    nodes = reserved_instances(name, count)
    cores, needs = nodes * size.cores, f"A deployment of {count} x {name} holds"
    if region.offers(size, "mir") is False:
        problem = f"Azure does not offer {name} for online endpoints in {region.location}."
        return EndpointQuota(cores, problem, "Set deploy.online.instance_type to another size.")
    for quota in sorted(region.quotas(size, spot=False), key=lambda each: each.limit):
        # What is in use includes the deployment that serves.
        if quota.limit - quota.used < cores * (1 if serving else 2):
            problem = (
                f"{needs} {cores} cores and a rollout {2 * cores}, but the {quota.name} quota in "
                f"{region.location} is {counted(quota.limit, 'core')}, of which {quota.used} are in use."
            )
            return EndpointQuota(
                cores, problem, quota_remedy(region, size, "mir", 2 * nodes), cores > quota.limit
            )
    return EndpointQuota(cores)
