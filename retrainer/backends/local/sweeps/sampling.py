"""The inputs of each trial, by grid, random, Sobol or Bayesian sampling."""

import itertools
import json
import random
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from retrainer.core.records import SweepRequest, Trial
from retrainer.core.spec.distributions import draw, quantile, transform
from retrainer.core.spec.sections.base import Scalar
from retrainer.core.spec.sections.sweep import Distribution

Inputs = dict[str, Scalar]

# How often Bayesian sampling asks before it accepts a repeat.
_ASKS = 20


class Sampler:
    """Hands out the trials that are still to run, given the `done` ones of an earlier attempt."""

    def __init__(self, sweep: SweepRequest, done: Sequence[Trial]) -> None:
        self._sweep, self._planned = sweep, []
        self.left = sweep.max_total_trials - len(done)
        if sweep.sampling != "bayesian":
            skipped = Counter(_inputs_key(trial.inputs) for trial in done)
            for drawn in trial_inputs(sweep):
                skipped[key := _inputs_key(sweep.inputs_of(drawn))] -= 1
                if skipped[key] < 0:
                    self._planned.append(drawn)
            self.left = min(self.left, len(self._planned))

    def take(self, trials: Sequence[Trial]) -> Inputs:
        self.left -= 1
        if self._sweep.sampling != "bayesian":
            return self._planned.pop(0)
        return _suggested(self._sweep, trials)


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


def _inputs_key(inputs: Mapping[str, Scalar]) -> str:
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
        if (key := _inputs_key(drawn := next(draws))) not in seen:
            seen.add(key)
            repeats = 0
            yield drawn


def _suggested(sweep: SweepRequest, trials: Sequence[Trial]) -> Inputs:
    """By Optuna's TPE. A pure function of the trials, so a resumed sweep loses nothing."""
    # Imported here because Optuna is slow to load.
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
    from optuna.trial import TrialState, create_trial

    space = dict(sorted(sweep.search_space.items()))
    # Choices go by position, since Optuna takes 1, 1.0 and true for one value.
    distributions: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(range(len(each.values)))
        if each.values
        else FloatDistribution(each.min_value or 0, each.max_value or 0)
        for name, each in space.items()
    }
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sampler = optuna.samplers.TPESampler(
            seed=(sweep.seed * 1009 + len(trials)) % 2**32,
            n_startup_trials=min(10, max(3, sweep.max_total_trials // 4)),
            multivariate=True,
            # Keeps concurrent trials apart.
            constant_liar=True,
        )
    study = optuna.create_study(direction=sweep.goal, sampler=sampler)
    scores = [trial.score for trial in trials if trial.score is not None]
    # A trial with no score counts as the worst, or its region would be tried again and again.
    worst = (min if sweep.goal == "maximize" else max)(scores, default=None)
    for trial in trials:
        score = None if trial.status == "running" else worst if trial.score is None else trial.score
        study.add_trial(
            create_trial(
                state=TrialState.RUNNING if score is None else TrialState.COMPLETE,
                value=score,
                params={name: _told(each, trial.inputs[name]) for name, each in space.items()},
                distributions=distributions,
            )
        )
    tried = {_inputs_key(trial.inputs) for trial in trials}
    for number in range(_ASKS):
        if number == _ASKS // 2:
            study.sampler = optuna.samplers.RandomSampler(len(trials))
        asked = study.ask(distributions).params
        inputs = {
            name: each.values[asked[name]] if each.values else transform(each, asked[name])
            for name, each in space.items()
        }
        if _inputs_key(inputs) not in tried:
            break
    return inputs


def _told(distribution: Distribution, value: Scalar) -> Any:
    if distribution.values:
        return [repr(each) for each in distribution.values].index(repr(value))
    # Rounding to `q` may pass a bound.
    return min(max(float(value or 0), distribution.min_value or 0), distribution.max_value or 0)
