import random

from retrainer.core.deploying.rollout import shift_traffic, steps_left
from retrainer.core.deploying.verification import Sample, disagreements


def test_traffic_always_adds_up_and_the_others_keep_their_proportions():
    source = random.Random(0)
    for _ in range(2000):
        cuts = sorted(source.sample(range(1, 100), source.randint(1, 4)))
        traffic = {f"d{n}": b - a for n, (a, b) in enumerate(zip([0, *cuts], [*cuts, 100], strict=True))}
        to, share = source.choice(["d0", "new"]), source.randint(0, 100)
        after = shift_traffic(traffic, to, share)
        assert (sum(after.values()), after.get(to, 0), all(after.values())) == (100, share, True)
        for name in traffic.keys() - {to}:
            assert abs(after.get(name, 0) - traffic[name] * (100 - share) / (100 - traffic.get(to, 0))) < 1
        assert shift_traffic(after, to, share) == after


def test_a_rollout_goes_on_from_the_step_that_it_had_reached():
    assert steps_left({"old": 50, "new": 50}, "new", [10, 50, 80, 100]) == [50, 80]
    assert steps_left({}, "new", [10]) == steps_left({"new": 100}, "new", [10]) == []


def test_answers_may_differ_only_by_rounding():
    def differs(expected, given, labels=True):
        return bool(list(disagreements(Sample([], [[]], [expected], labels), [given], 1e-4)))

    def rated(label, chance):
        return {"prediction": label, "probability_a": 1 - chance, "probability_b": chance}

    def written(row):
        return {name: str(cell) for name, cell in row.items()}

    assert not differs(written(rated("b", 0.7)), rated("b", 0.70001))
    assert not differs(written(rated("b", 0.50001)), rated("a", 0.49999))
    assert differs(written(rated("b", 0.7)), rated("a", 0.7))
    assert differs(written(rated("b", 0.7)), rated("b", 0.71))
    assert differs(written(rated("b", 0.7)), {"prediction": "b"})
    assert not differs({"prediction": "1000000"}, {"prediction": 1000001}, labels=False)
    assert all(
        differs({"prediction": "1"}, bad, labels=False)
        for bad in ({"prediction": None}, 1, {"prediction": 1.01})
    )
