"""The inputs of each trial, by grid, random, Sobol or Bayesian sampling."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from retrainer.core.records import SweepRequest, Trial
from retrainer.core.spec.distributions import draw, quantile
from retrainer.core.spec.sections.base import Scalar

Inputs = dict[str, Scalar]


class Sampler:
    """Hands out the trials that are still to run, given the `done` ones of an earlier attempt."""

    def __init__(self, sweep: SweepRequest, done: Sequence[Trial]) -> None:
        self._sweep, self._planned = sweep, []
        self.left = sweep.max_total_trials - len(done)
        if sweep.sampling != "bayesian":
            skipped = Counter(inputs_key(trial.inputs) for trial in done)
            for drawn in trial_inputs(sweep):
                skipped[key := inputs_key(sweep.inputs_of(drawn))] -= 1
                if skipped[key] < 0:
                    self._planned.append(drawn)
            self.left = min(self.left, len(self._planned))

    def take(self, trials: Sequence[Trial]) -> Inputs:
        self.left -= 1
        if self._sweep.sampling != "bayesian":
            return self._planned.pop(0)
        from retrainer.backends.local.sweeps.bayesian import suggest_inputs

        return suggest_inputs(self._sweep, trials)


def trial_inputs(sweep: SweepRequest) -> list[Inputs]:
    """All the trials of a sweep whose sampling does not depend on results."""
    space = dict(sorted(sweep.search_space.items()))
    if sweep.sampling == "grid":
        points = itertools.product(*(choice.values or () for choice in space.values()))
        drawn: Iterator[Inputs] = (dict(zip(space, point, strict=True)) for point in points)
    elif sweep.sampling == "sobol":
        drawn = _without_repeats(
            {name: quantile(each, share) for (name, each), share in zip(space.items(), shares, strict=True)}
            for shares in _sobol(len(space), sweep.seed)
        )
    else:
        # A stream per draw and name, so that adding a trial or a name leaves the other draws as they were.
        drawn = _without_repeats(
            {name: draw(each, random.Random(f"{sweep.seed}/{number}/{name}")) for name, each in space.items()}
            for number in itertools.count()
        )
    return list(itertools.islice(drawn, sweep.max_total_trials))


def inputs_key(inputs: Mapping[str, Scalar]) -> str:
    """As JSON, since 1, 1.0 and true are different inputs."""
    return json.dumps(inputs, sort_keys=True)


def _sobol(dimensions: int, seed: int) -> Iterator[list[float]]:
    from scipy.stats import qmc

    sequence = qmc.Sobol(dimensions, seed=seed % 2**32)
    while True:
        yield from sequence.random(64).tolist()


def _without_repeats(draws: Iterator[Inputs]) -> Iterator[Inputs]:
    seen: set[str] = set()
    repeats = 0
    # Of n equally likely combinations, the last is then missed once in millions of sweeps.
    while repeats < 500 + 15 * len(seen):
        repeats += 1
        if (key := inputs_key(drawn := next(draws))) not in seen:
            seen.add(key)
            repeats = 0
            yield drawn
