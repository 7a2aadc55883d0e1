"""What a region offers, at what price and with what quota, and whether a target or a deployment fits that."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from retrainer.backends.azure.client.errors import QUOTA_REMEDY, ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.core.errors import RetrainerError
from retrainer.core.records import Compute
from retrainer.core.records.formatting import counted
from retrainer.core.workspace.endpoints import EndpointQuota

# Azure's words for what a size can be used for. MIR is a managed online endpoint.
Use = Literal["amlcompute", "computeinstance", "mir"]

# A default is about as large as the machine in Microsoft's own examples.
_DEFAULT_CORES, _DEFAULT_MEMORY_GB = range(4, 9), 14
UNCHECKED = "Size, price and quota were not checked: that needs Reader on the subscription."
# Azure holds no spare instances of these.
_NO_RESERVE = re.compile(r"(?i)standard_(nd.*|.*_[ah]100_.*)")


@dataclass(frozen=True)
class Quota:
    name: str
    limit: int
    used: int


@dataclass(frozen=True)
class Size:
    """`prices` is by tier, for an hour of Linux. What Azure does not say is 0 or empty."""

    name: str
    family: str
    cores: int
    gpus: int
    memory_gb: float
    uses: frozenset[str]
    takes_spot: bool
    prices: dict[str, float]
    currency: str | None

    def price(self, *, spot: bool) -> float | None:
        tiers = ("Spot", "LowPriority") if spot else ("Standard",)
        return next(filter(None, map(self.prices.get, tiers)), None)


@dataclass(frozen=True)
class Region:
    location: str
    sizes: tuple[Size, ...]
    usages: tuple[Any, ...]

    def size(self, name: str) -> Size | None:
        return next((each for each in self.sizes if each.name.lower() == name.lower()), None)

    def quotas(self, size: Size, *, spot: bool) -> list[Quota]:
        """The limits on the family and on the whole region. A limit of -1 is none."""
        tier = "lowprioritycores" if spot else "dedicatedcores"
        found = []
        for usage in self.usages:
            name, kind = (usage.name or {}).get("value", ""), str(usage.type).lower()
            applies = name.lower() == f"total{tier}" or (
                name.lower() == size.family.lower() and f"/vmfamily/{tier}/" in kind
            )
            if applies and "/workspaces/" not in kind and usage.limit is not None and usage.limit >= 0:
                found.append(Quota(name, usage.limit, usage.current_value or 0))
        return found

    def offers(self, size: Size, use: Use) -> bool | None:
        """None if the region names this use for no size at all."""
        return use in size.uses if any(use in each.uses for each in self.sizes) else None

    def has_quota(self, size: Size, nodes: int, *, spot: bool) -> bool:
        return all(each.limit >= size.cores * nodes for each in self.quotas(size, spot=spot))

    def default_size(self, use: Use, nodes: int, *, spot: bool = False) -> Size | None:
        """The cheapest small CPU size with quota for that many nodes, of a current series if there is one."""

        def fits(size: Size) -> bool:
            return (
                size.cores in _DEFAULT_CORES
                and not 0 < size.memory_gb < _DEFAULT_MEMORY_GB
                and vm_sizes.is_general_purpose(size.name)
                and self.offers(size, use) is not False
                and (size.takes_spot or not spot)
                and self.has_quota(size, nodes, spot=spot)
            )

        def rank(size: Size) -> tuple[object, ...]:
            # Microsoft's list of sizes for endpoints has only the older series, so without the region's
            # word those are the safer guess.
            wants_old = use == "mir" and self.offers(size, use) is None
            price = size.price(spot=spot) or float("inf")
            return vm_sizes.is_restricted(size.name) != wants_old, size.cores, price, size.name

        return min(filter(fits, self.sizes), key=rank, default=None)


def read_region(session: Session, location: str) -> Region | None:
    """None without Reader on the subscription."""
    try:
        sizes = session.call("list the sizes", lambda c: list(c.compute.list_sizes(location=location)))
        usages = session.call("read the quota", lambda c: list(c.compute.list_usage(location=location)))
    except ForbiddenError:
        return None
    return Region(location, tuple(map(_size, sizes)), tuple(usages))


def _size(listed: Any) -> Size:
    prices = getattr(listed, "estimated_vm_prices", None) or {}
    linux = [each for each in prices.get("values", ()) if each.get("os_type") == "Linux"]
    return Size(
        name=str(listed.name),
        family=str(listed.family),
        cores=listed.v_cp_us or 0,
        gpus=listed.gpus or 0,
        memory_gb=listed.memory_gb or 0,
        uses=frozenset(each.lower() for each in listed.supported_compute_types or ()),
        takes_spot=listed.low_priority_capable is not False,
        prices={each.get("vm_tier"): each.get("retail_price") for each in linux},
        currency=prices.get("billing_currency"),
    )


def with_quota_and_price(
    session: Session, compute: Compute, location: str, *, nodes: int, holds_quota: bool
) -> Compute:
    """Adds what the region says of the size. Raises if the quota could never fit a job of `nodes` nodes."""
    if compute.size is None:
        return compute
    region = read_region(session, location)
    size = region and region.size(compute.size)
    compute = priced(compute, region)
    if holds_quota or not (region and size and size.cores):
        return compute
    needed, use = size.cores * nodes, use_of(compute)
    for quota in region.quotas(size, spot=compute.spot):
        has = f"{quota.name} quota in {location} is {counted(quota.limit, 'core')}"
        if needed > quota.limit:
            raise RetrainerError(
                f"A job on {compute.name} ({compute.size}) needs {needed} cores, but the {has}.",
                quota_remedy(region, size, use, nodes, spot=compute.spot),
            )
        if needed * compute.max_jobs > quota.limit - quota.used:
            return _noted(compute, f"The {has}, of which {quota.used} are in use, so jobs may have to wait.")
    # Spot quota is one figure for all families, so only the dedicated quota shows a series that is closed.
    if vm_sizes.is_restricted(size.name) and any(not q.limit for q in region.quotas(size, spot=False)):
        remedy = quota_remedy(region, size, use, nodes, spot=compute.spot)
        return _noted(compute, f"This subscription may be unable to start {compute.size}. {remedy}")
    return compute


def priced(compute: Compute, region: Region | None) -> Compute:
    if region is None:
        return _noted(compute, UNCHECKED)
    if (size := region.size(str(compute.size))) is None:
        return _noted(
            compute, f"Azure lists no size {compute.size} in {region.location}, so it is sent unchecked."
        )
    price = size.price(spot=compute.spot)
    return compute.model_copy(
        update={"has_gpu": bool(size.gpus), "price": price, "currency": price and size.currency}
    )


def use_of(compute: Compute) -> Use:
    return "computeinstance" if compute.type == "computeinstance" else "amlcompute"


def quota_remedy(region: Region, size: Size, use: Use, nodes: int, *, spot: bool = False) -> str:
    if not vm_sizes.is_restricted(size.name):
        return QUOTA_REMEDY
    other = region.default_size(use, nodes, spot=spot)
    way = (
        f"Use {other.name}, which has quota."
        if other and other != size
        else "Ask for quota for a series from v5 on, such as Ddsv5, in Azure ML Studio."
    )
    return f"{size.name} is a restricted size: Azure gives no more quota for its series. {way}"


def _noted(compute: Compute, note: str) -> Compute:
    return compute.model_copy(update={"notes": (*compute.notes, note)})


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
