"""What a region offers: a size's cores, GPUs and price, and the quota for it."""

from dataclasses import dataclass
from typing import Any

from retrainer.backends.azure.client.errors import QUOTA_REMEDY, ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.core.errors import RetrainerError
from retrainer.core.formatting import counted
from retrainer.core.records import Compute


@dataclass(frozen=True)
class Quota:
    name: str
    limit: int
    used: int


def with_quota_and_price(
    session: Session, compute: Compute, location: str, *, nodes: int, holds_quota: bool
) -> Compute:
    """Adds what the region says of the size. Raises if the quota could never fit a job of `nodes` nodes."""
    if compute.size is None:
        return compute
    wanted = compute.size.lower()
    try:
        listed = session.call(
            "list the sizes", lambda client: list(client.compute.list_sizes(location=location))
        )
        size = next((each for each in listed if str(each.name).lower() == wanted), None)
        if size is None:
            return _noted(
                compute, f"Azure lists no size {compute.size} in {location}, so it is sent unchecked."
            )
        usages = session.call(
            "read the quota", lambda client: list(client.compute.list_usage(location=location))
        )
    except ForbiddenError:
        return _noted(
            compute, "Size, price and quota were not checked: that needs Reader on the subscription."
        )
    prices = getattr(size, "estimated_vm_prices", None) or {}
    tiers = ("Spot", "LowPriority") if compute.spot else ("Standard",)
    linux = {
        p.get("vm_tier"): p.get("retail_price")
        for p in prices.get("values", ())
        if p.get("os_type") == "Linux"
    }
    price = next((linux[tier] for tier in tiers if linux.get(tier)), None)
    compute = compute.model_copy(
        update={
            "has_gpu": bool(size.gpus),
            "price": price,
            "currency": price and prices.get("billing_currency"),
        }
    )
    if holds_quota or not size.v_cp_us:
        return compute
    needed = size.v_cp_us * nodes
    for quota in _quotas(usages, str(size.family), spot=compute.spot):
        has = f"{quota.name} quota in {location} is {counted(quota.limit, 'core')}"
        if needed > quota.limit:
            raise RetrainerError(
                f"A job on {compute.name} ({compute.size}) needs {needed} cores, but the {has}.", QUOTA_REMEDY
            )
        if needed * compute.max_jobs > quota.limit - quota.used:
            return _noted(compute, f"The {has}, of which {quota.used} are in use, so jobs may have to wait.")
    return compute


def _quotas(usages: list[Any], family: str, *, spot: bool) -> list[Quota]:
    """The limits on the family and on the whole region. A limit of -1 is none."""
    tier = "lowprioritycores" if spot else "dedicatedcores"
    found = []
    for usage in usages:
        name, kind = (usage.name or {}).get("value", ""), str(usage.type).lower()
        applies = name.lower() == f"total{tier}" or (
            name.lower() == family.lower() and f"/vmfamily/{tier}/" in kind
        )
        if applies and "/workspaces/" not in kind and usage.limit is not None and usage.limit >= 0:
            found.append(Quota(name, usage.limit, usage.current_value or 0))
    return found


def _noted(compute: Compute, note: str) -> Compute:
    return compute.model_copy(update={"notes": (*compute.notes, note)})
