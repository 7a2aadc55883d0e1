import math
import statistics

import pytest

from retrainer.backends.local.sampling import trial_inputs
from retrainer.core.records import SweepRequest


def sample(space, sampling="random", trials=1000, seed=0):
    limits = {"max_total_trials": trials, "max_concurrent_trials": 1, "timeout": None}
    sweep = SweepRequest(
        sampling=sampling, seed=seed, search_space=space, metric="m", goal="maximize", **limits
    )
    return trial_inputs(sweep)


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
