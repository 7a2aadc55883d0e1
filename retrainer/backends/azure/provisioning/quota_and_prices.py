"""Holds a target's size to what its region offers, and gives it its price."""

from retrainer.backends.azure.client.errors import QUOTA_REMEDY
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.backends.azure.provisioning.region import Region, Size, Use, read_region
from retrainer.core.base.errors import RetrainerError
from retrainer.core.records import Compute
from retrainer.core.records.formatting import counted

UNCHECKED = "Size, price and quota were not checked: that needs Reader on the subscription."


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
