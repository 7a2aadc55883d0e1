"""What a region offers: its sizes with their prices, and the subscription's quota for them."""

from dataclasses import dataclass
from typing import Any, Literal

from retrainer.backends.azure.client.errors import ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning import vm_sizes

# Azure's words for what a size can be used for. MIR is a managed online endpoint.
Use = Literal["amlcompute", "computeinstance", "mir"]

# A default is about as large as the machine in Microsoft's own examples.
_DEFAULT_CORES, _DEFAULT_MEMORY_GB = range(4, 9), 14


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
