"""The three policies, on worked examples and on random curves."""

import math
import random

import pytest

from retrainer.core.jobs.sweeps.early_termination import stopping_interval
from retrainer.core.spec.sections.sweep import Policy

BANDIT = Policy(type="bandit", slack_factor=0.2)
MEDIAN = Policy(type="median_stopping")
TRUNCATION = Policy(type="truncation_selection", truncation_percentage=20)


def stopped(policy, curves, goal="maximize"):
    """Where each trial is stopped, if they report side by side."""
    return [
        stopping_interval(policy, goal, own, curves[:number] + curves[number + 1 :])
        for number, own in enumerate(curves)
    ]


def test_microsofts_bandit_example_stops_below_0_667_at_interval_10():
    policy = Policy(type="bandit", slack_factor=0.2, evaluation_interval=10)
    assert stopped(policy, [[0.8] * 10, [0.667] * 10, [0.666] * 10, [0.1] * 9]) == [None, None, 10, None]


@pytest.mark.parametrize(
    ("slack", "goal", "leader", "kept", "dropped"),
    [
        ({"slack_amount": 0.2}, "maximize", 0.8, 0.61, 0.59),
        ({"slack_amount": 0.2}, "minimize", 0.5, 0.69, 0.71),
        ({"slack_factor": 0.2}, "minimize", 0.5, 0.59, 0.61),
        ({"slack_factor": 0.2}, "maximize", -1, -1.19, -1.21),
        ({"slack_factor": 0.2}, "minimize", -0.8, -0.667, -0.666),
    ],
)
def test_the_bandits_slack_holds_for_a_loss_and_below_zero(slack, goal, leader, kept, dropped):
    assert stopped(Policy(type="bandit", **slack), [[leader], [kept], [dropped]], goal) == [None, None, 1]


def test_median_stopping_compares_a_trials_best_with_the_running_averages():
    # At 3 the averages are 0.7, 0.6, 0.4, 0.5 and 0.47, whose median is 0.5.
    curves = [[0.6, 0.7, 0.8], [0.6, 0.6, 0.6], [0.3, 0.35, 0.55], [0.5, 0.5, 0.5], [0.46, 0.47, 0.48]]
    assert stopped(Policy(type="median_stopping", delay_evaluation=3), curves) == [None, None, None, None, 3]
    assert stopped(MEDIAN, curves) == [None, None, 1, None, 1]


def test_truncation_stops_the_worst_fifth_among_trials_of_equal_age():
    policy = Policy(type="truncation_selection", truncation_percentage=20, delay_evaluation=2)
    old = [[0.1, 0.2, 0.99], [0.4, 0.5, 0.6], [0.5, 0.6, 0.7], [0.6, 0.7, 0.8]]
    # The young trial is behind where the others are now, but not behind where they were.
    assert stopped(policy, [*old, [0.2, 0.3]]) == [2, None, None, None, None]
    # A fifth of four trials is none.
    assert stopped(policy, old) == [None] * 4


def test_a_policy_acts_only_at_multiples_of_its_interval_from_the_delay_on():
    policy = Policy(type="bandit", slack_amount=0, evaluation_interval=3, delay_evaluation=4)
    assert [stopped(policy, [[1] * 9, [0] * reports])[1] for reports in (3, 5, 6, 9)] == [None, None, 6, 6]


def test_a_trial_that_is_ahead_is_judged_when_another_arrives_and_by_its_best_so_far():
    assert stopping_interval(MEDIAN, "maximize", [0.1] * 5, [[0.9]], judged=5) == 1
    assert stopping_interval(MEDIAN, "maximize", [0.1, 0.1, 0.95], [[0.9]], judged=3) is None


@pytest.mark.parametrize("policy", [BANDIT, MEDIAN, TRUNCATION], ids=lambda policy: policy.type)
def test_ties_are_kept_and_values_that_are_not_finite_lead_nothing(policy):
    assert stopped(policy, [[0.1] * 3] * 5) == [None] * 5
    assert stopped(policy, [[math.nan]] * 5) == [None] * 5
    for odd in (math.nan, math.inf):
        assert stopped(policy, [[odd], *[[0.5]] * 4]) == [1, None, None, None, None]


@pytest.mark.parametrize("policy", [BANDIT, MEDIAN, TRUNCATION], ids=lambda policy: policy.type)
def test_a_trial_that_always_leads_is_never_stopped_and_a_loss_mirrors_a_score(policy):
    source = random.Random(0)
    for _ in range(100):
        curves = [[source.uniform(-1, 1) for _ in range(source.randint(1, 6))] for _ in range(7)]
        leader = [
            max(curve[at] for curve in curves if at < len(curve)) for at in range(max(map(len, curves)))
        ]
        assert stopped(policy, [leader, *curves])[0] is None
        assert stopped(policy, curves) == stopped(
            policy, [[-v for v in curve] for curve in curves], "minimize"
        )
