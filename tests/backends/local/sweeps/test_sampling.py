import math
import statistics

import pytest

from retrainer.backends.local.sweeps.sampling import Sampler, trial_inputs
from retrainer.core.records import SweepRequest, Trial

UNIT = {"type": "uniform", "min_value": 0, "max_value": 1}


def sweep_over(space, sampling="random", trials=1000, seed=0):
    limits = {"max_total_trials": trials, "max_concurrent_trials": 1, "timeout": None}
    return SweepRequest(
        sampling=sampling, seed=seed, search_space=space, metric="m", goal="maximize", **limits
    )


def sample(*arguments, **options):
    return trial_inputs(sweep_over(*arguments, **options))


def draws(**distribution):
    return [trial["x"] for trial in sample({"x": distribution})]


def test_a_grid_has_each_point_once_and_obeys_the_limit():
    space = {"a": {"type": "choice", "values": [1, 2]}, "b": {"type": "choice", "values": ["x", None, 0.5]}}
    points = sample(space, "grid")
    assert len({tuple(point.values()) for point in points}) == len(points) == 6
    assert sample(space, "grid", trials=4) == points[:4]


def test_one_seed_gives_one_set_of_trials():
    space = {"a": {"type": "uniform", "min_value": 0, "max_value": 1}}
    assert sample(space, trials=5) == sample(space, trials=9)[:5] != sample(space, trials=5, seed=1)


def test_discrete_distributions_give_exactly_their_values():
    assert set(draws(type="randint", upper=3)) == {0, 1, 2}
    assert set(draws(type="quniform", min_value=0.1, max_value=0.4, q=0.1)) == {0.1, 0.2, 0.3, 0.4}
    for kind in ("qnormal", "qlognormal"):
        assert all(type(x) is int and x % 2 == 0 for x in draws(type=kind, mu=2, sigma=1, q=2))
    assert set(draws(type="qloguniform", min_value=math.log(10), max_value=math.log(30), q=10)) == {
        10,
        20,
        30,
    }


def test_log_distributions_take_natural_logarithms():
    logs = [math.log(x) for x in draws(type="loguniform", min_value=-6, max_value=-2)]
    assert -6 <= min(logs) < -5.9 < -2.1 < max(logs) <= -2
    logs = [math.log(x) for x in draws(type="lognormal", mu=1, sigma=2)]
    assert (statistics.mean(logs), statistics.stdev(logs)) == pytest.approx((1, 2), abs=0.2)


@pytest.mark.parametrize("sampling", ["random", "sobol"])
def test_no_combination_is_repeated_and_a_small_space_ends_the_sweep(sampling):
    space = {"a": {"type": "choice", "values": [1, 1.0, True]}, "b": {"type": "randint", "upper": 4}}
    points = sample(space, sampling, trials=20)
    assert len({repr(point) for point in points}) == len(points) == 12


def test_sobol_fills_the_space_evenly_and_follows_its_seed():
    points = sample({"a": UNIT, "b": UNIT}, "sobol", trials=16)
    assert len({(int(point["a"] * 4), int(point["b"] * 4)) for point in points}) == 16
    assert sample({"a": UNIT, "b": UNIT}, "sobol", trials=9) == points[:9]
    assert sample({"a": UNIT, "b": UNIT}, "sobol", trials=9, seed=1) != points[:9]


@pytest.mark.parametrize("kind", ["uniform", "loguniform", "normal", "lognormal"])
@pytest.mark.parametrize("q", [None, 0.5])
def test_sobol_and_random_draw_from_the_same_distribution(kind, q):
    fields = {"min_value": -1, "max_value": 2} if "uniform" in kind else {"mu": 1, "sigma": 0.5}
    space = {"x": {"type": f"q{kind}" if q else kind, "q": q, **fields}, "other": UNIT}
    one, two = ([point["x"] for point in sample(space, sampling)] for sampling in ("random", "sobol"))
    for measure in (statistics.mean, statistics.stdev):
        assert measure(one) == pytest.approx(measure(two), rel=0.15)


def swept(sweep, score, trials=()):
    trials, draws = list(trials), Sampler(sweep, trials)
    while draws.left > 0:
        inputs = draws.take(trials)
        trials.append(Trial(name="t", inputs=inputs, status="completed", score=score(inputs)))
    return trials


def test_bayesian_sampling_moves_towards_good_trials_and_away_from_failures():
    space = {
        "x": UNIT,
        "kind": {"type": "choice", "values": ["good", "fails", 1]},
        "step": {"type": "quniform", "min_value": 1, "max_value": 9, "q": 5},
    }

    def score(inputs):
        return None if inputs["kind"] == "fails" else -abs(inputs["x"] - 0.8)

    late = swept(sweep_over(space, "bayesian", 40), score)[20:]
    # At random these would be 0.3 and a third.
    assert statistics.median(abs(trial.inputs["x"] - 0.8) for trial in late) < 0.15
    assert sum(trial.score is None for trial in late) < 5
    assert {trial.inputs["step"] for trial in late} <= {0, 5, 10}


@pytest.mark.parametrize("sampling", ["random", "sobol", "bayesian"])
def test_a_resumed_sweep_draws_what_an_undisturbed_one_would(sampling):
    sweep = sweep_over({"x": UNIT}, sampling, 8)
    whole = swept(sweep, lambda inputs: inputs["x"])
    assert swept(sweep, lambda inputs: inputs["x"], whole[:5]) == whole
