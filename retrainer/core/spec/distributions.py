"""One value from a distribution, with Azure ML's meanings."""

from __future__ import annotations

import math
import random
from decimal import Decimal
from statistics import NormalDist
from typing import TYPE_CHECKING

# The spec imports this module.
if TYPE_CHECKING:
    from retrainer.core.spec.sections.base import Scalar
    from retrainer.core.spec.sections.sweep import Distribution


def draw(distribution: Distribution, source: random.Random) -> Scalar:
    if distribution.values is not None:
        return source.choice(distribution.values)
    if distribution.upper is not None:
        return source.randrange(distribution.upper)
    if distribution.type.endswith("uniform"):
        return transform(
            distribution, source.uniform(distribution.min_value or 0, distribution.max_value or 0)
        )
    return transform(distribution, source.normalvariate(distribution.mu or 0, distribution.sigma or 0))


def quantile(distribution: Distribution, share: float) -> Scalar:
    """The value that this share of draws lies below, for a share from 0 to below 1."""
    if distribution.values is not None:
        return distribution.values[int(share * len(distribution.values))]
    if distribution.upper is not None:
        return int(share * distribution.upper)
    if distribution.type.endswith("uniform"):
        low, high = distribution.min_value or 0, distribution.max_value or 0
        return transform(distribution, low + share * (high - low))
    normal = NormalDist(distribution.mu or 0, distribution.sigma or 0)
    return transform(distribution, normal.inv_cdf(max(share, 1e-12)))


def transform(distribution: Distribution, value: float) -> float:
    """Applies the `log` and the `q` of a distribution's type."""
    if "log" in distribution.type:
        value = math.exp(value)
    if (q := distribution.q) is None:
        return value
    # In decimal, so that three steps of 0.1 are 0.3.
    stepped = round(value / q) * Decimal(str(q))
    return int(stepped) if q.is_integer() else float(stepped)
