import random

import pytest

from retrainer.core.gate import Defender, judge
from retrainer.core.spec.schema import Promote
from retrainer.training.metric_names import GOALS


@pytest.mark.parametrize(
    ("promote", "metric", "challenger", "champion", "outcome"),
    [
        ({}, "roc_auc", 0.8, None, "promoted"),
        ({}, "roc_auc", 0.8, 0.7, "promoted"),
        ({}, "roc_auc", 0.8, 0.8, "kept"),
        ({}, "rmse", 0.8, 0.7, "kept"),
        ({"min_improvement": 0.2}, "roc_auc", 0.8, 0.7, "kept"),
        ({"floor": 0.9}, "roc_auc", 0.8, None, "kept"),
        ({"floor": 0.9}, "rmse", 0.8, None, "promoted"),
        ({"when": "not_worse", "floor": 0.5}, "roc_auc", 0.8, 0.8, "promoted"),
        ({"when": "always"}, "roc_auc", 0.1, 0.8, "promoted"),
        ({"when": "never"}, "roc_auc", 0.9, None, "kept"),
    ],
)
def test_the_verdict(promote, metric, challenger, champion, outcome):
    defender = None if champion is None else Defender(1, {metric: champion})
    verdict = judge(Promote(**promote), metric, {metric: challenger}, defender)
    assert (verdict.outcome, verdict.challenger, verdict.champion) == (outcome, challenger, champion)


def test_a_worse_model_is_never_promoted_unless_the_spec_says_always():
    source = random.Random(0)
    for _ in range(2000):
        metric, (low, high) = source.choice(list(GOALS)), sorted([source.random(), source.random()])
        worse, better = (low, high) if GOALS[metric] == "maximize" else (high, low)
        when = source.choice(["better", "not_worse", "never"])
        promote = Promote(when=when, floor=source.random(), min_improvement=source.choice([0, 0.1]))
        assert judge(promote, metric, {metric: worse}, Defender(1, {metric: better})).outcome == "kept"


def test_without_probabilities_on_one_side_both_are_judged_by_balanced_accuracy():
    challenger = {"roc_auc": 0.99, "balanced_accuracy": 0.6}
    verdict = judge(Promote(), "roc_auc", challenger, Defender(1, {"balanced_accuracy": 0.7}))
    assert (verdict.outcome, verdict.metric) == ("kept", "balanced_accuracy")
    assert "champion gives no probabilities" in verdict.reason


def test_a_missing_score_promotes_nothing():
    assert judge(Promote(when="always"), "rmse", {}, None).outcome == "kept"
    assert judge(Promote(), "rmse", {"rmse": 1}, Defender(1, {}, "why")).outcome == "incomparable"
    assert judge(Promote(floor=0.5), "roc_auc", {"balanced_accuracy": 0.9}, None).outcome == "incomparable"
