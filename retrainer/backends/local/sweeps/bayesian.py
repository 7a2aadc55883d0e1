"""Bayesian sampling, by Optuna's TPE. A pure function of the trials, so a resumed sweep loses nothing."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from retrainer.backends.local.sweeps.sampling import Inputs, inputs_key
from retrainer.core.records import SweepRequest, Trial
from retrainer.core.spec.distributions import transform
from retrainer.core.spec.sections.base import Scalar
from retrainer.core.spec.sections.sweep import Distribution

# How often to ask before a repeat is accepted.
_ASKS = 20


def suggest_inputs(sweep: SweepRequest, trials: Sequence[Trial]) -> Inputs:
    space = dict(sorted(sweep.search_space.items()))
    distributions = {name: _for_optuna(each) for name, each in space.items()}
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
    tried = {inputs_key(trial.inputs) for trial in trials}
    for number in range(_ASKS):
        if number == _ASKS // 2:
            study.sampler = optuna.samplers.RandomSampler(len(trials))
        asked = study.ask(distributions).params
        inputs = {
            name: each.values[asked[name]] if each.values else transform(each, asked[name])
            for name, each in space.items()
        }
        if inputs_key(inputs) not in tried:
            break
    return inputs


def _for_optuna(distribution: Distribution) -> BaseDistribution:
    """Choices go by position, since Optuna takes 1, 1.0 and true for one value."""
    if distribution.values:
        return CategoricalDistribution(range(len(distribution.values)))
    return FloatDistribution(distribution.min_value or 0, distribution.max_value or 0)


def _told(distribution: Distribution, value: Scalar) -> Any:
    if distribution.values:
        return [repr(each) for each in distribution.values].index(repr(value))
    # Rounding to `q` may pass a bound.
    return min(max(float(value or 0), distribution.min_value or 0), distribution.max_value or 0)
