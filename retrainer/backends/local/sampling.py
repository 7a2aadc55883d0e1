"""The inputs of each trial, drawn with Azure ML's meanings."""

import itertools
import math
import random
from decimal import Decimal

from retrainer.core.records import SweepRequest
from retrainer.core.spec.section import Scalar
from retrainer.core.spec.sweep import Distribution


def trial_inputs(sweep: SweepRequest) -> list[dict[str, Scalar]]:
    space = dict(sorted(sweep.search_space.items()))
    if sweep.sampling == "grid":
        points = itertools.product(*(choice.values or () for choice in space.values()))
        return [
            dict(zip(space, point, strict=True)) for point in itertools.islice(points, sweep.max_total_trials)
        ]
    # A stream per trial and name, so that adding a trial or a name leaves the other draws as they were.
    return [
        {name: draw(each, random.Random(f"{sweep.seed}/{trial}/{name}")) for name, each in space.items()}
        for trial in range(sweep.max_total_trials)
    ]


def draw(distribution: Distribution, source: random.Random) -> Scalar:
    if distribution.values is not None:
        return source.choice(distribution.values)
    if distribution.upper is not None:
        return source.randrange(distribution.upper)
    if distribution.type.endswith("uniform"):
        value = source.uniform(distribution.min_value or 0, distribution.max_value or 0)
    else:
        value = source.normalvariate(distribution.mu or 0, distribution.sigma or 0)
    if "log" in distribution.type:
        value = math.exp(value)
    if (q := distribution.q) is None:
        return value
    # In decimal, so that three steps of 0.1 are 0.3.
    stepped = round(value / q) * Decimal(str(q))
    return int(stepped) if q.is_integer() else float(stepped)
