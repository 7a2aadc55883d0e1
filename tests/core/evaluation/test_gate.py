import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.gating import answers, steady_year
from retrainer.core.evaluation.bootstrap import all_scores, confidence_margins
from retrainer.core.evaluation.decision import Rival, Rule
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.evaluation.load_predictions import constant_predictions, encode_predictions
from retrainer.core.evaluation.verdicts import ENDINGS, judge, judge_reported
from retrainer.core.spec.schema import Promote
from retrainer.training.catalog.metrics import BY_TASK, GOALS
from retrainer.training.checks.row_diff import new_rows
from retrainer.training.fit.validation import score

ROWS = 1000
TRUTH = (np.random.default_rng(0).random(ROWS) < 0.3).astype(int)
HOLDOUT = Holdout(TRUTH, np.arange(ROWS), ("no", "yes"))
CONSTANT = Rival(None, Predictions(np.zeros(ROWS, dtype=int), np.tile([0.7, 0.3], (ROWS, 1))))


def model(skill, seed=1):
    """`skill` may differ by row."""
    return answers(skill * (TRUTH - 0.5) + np.random.default_rng(seed).normal(size=ROWS))


def verdict(ours, theirs, holdout=HOLDOUT, metric="roc_auc", **promote):
    return judge(
        Promote(**promote), metric, holdout, ours, theirs if isinstance(theirs, Rival) else Rival(1, theirs)
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "promote", "outcome", "reason"),
    [
        (model(2), model(1, 2), {}, "promoted", "clearly better"),
        (model(1), model(2, 2), {}, "kept", "no better"),
        (model(1), model(1), {}, "kept", "no better"),
        (model(1.15), model(1, 2), {}, "inconclusive", "may be chance"),
        (model(1.15), model(1, 2), {"confidence": 0.5}, "promoted", "clearly better"),
        (model(1.004), model(1), {}, "kept", "min_improvement (0.002)"),
        (model(2), model(1), {"min_improvement": 0.3}, "kept", "min_improvement"),
        (model(2), model(1), {"min_class_rows": 400}, "inconclusive", "of the class 'yes'"),
        (model(2), model(1), {"floor": 0.99}, "kept", "floor"),
        (model(1), model(1), {"when": "not_worse", "floor": 0.5}, "promoted", "no worse"),
        (model(0.99), model(1), {"when": "not_worse", "floor": 0.5}, "kept", "worse"),
        (model(-1), model(1), {"when": "always"}, "promoted", "always"),
        (model(2), model(1), {"when": "never"}, "kept", "never"),
        (model(2), Rival(1, None, "it is elsewhere"), {}, "incomparable", "it is elsewhere"),
        (model(1), CONSTANT, {}, "promoted", "a constant"),
        (model(-0.5), CONSTANT, {}, "kept", "learned nothing"),
        (model(0.1), CONSTANT, {}, "inconclusive", "may be chance"),
    ],
)
def test_the_verdict(ours, theirs, promote, outcome, reason):
    found = verdict(ours, theirs, **promote)
    assert (found.outcome, reason in found.reason) == (outcome, True), found.reason
    assert verdict(ours, theirs, **promote) == found


def test_a_worse_model_is_never_promoted():
    source = random.Random(0)
    for seed in range(150):
        # These rows have no costs.
        metric = source.choice([name for name in BY_TASK["classification"] if name != "cost"])
        when = source.choice(["better", "not_worse"])
        pair = model(source.uniform(0.8, 1.5), seed), model(source.uniform(0.8, 1.5), seed + 999)
        floor = 9 if GOALS[metric] == "minimize" else 0
        found = verdict(*pair, metric=metric, when=when, floor=floor, confidence=source.uniform(0.5, 1))
        worse = (found.challenger - found.champion) * (1 if GOALS[metric] == "minimize" else -1) > 1e-12
        assert not (worse and found.outcome == "promoted"), seed


@pytest.mark.parametrize("classes", [[], ["0", "1"], ["a", "b", "c", "unseen"]])
def test_the_gate_and_the_trainers_give_the_same_scores(classes):
    for seed in range(5):
        source = np.random.default_rng(seed)
        if classes:
            truth, probabilities = (
                source.integers(0, min(3, len(classes)), 80),
                source.dirichlet([1] * len(classes), 80).round(1),
            )
            frame = pd.DataFrame(probabilities, columns=[f"probability_{c}" for c in classes])
            frame["prediction"], labels = (
                np.array(classes)[probabilities.argmax(axis=1)],
                np.array(classes)[truth],
            )
        else:
            labels = truth = source.normal(size=80)
            frame = pd.DataFrame({"prediction": truth + source.normal(size=80)})
        ours = all_scores(
            Holdout(truth, np.arange(80), classes), encode_predictions(frame.astype(str), classes)
        )
        assert ours == pytest.approx(score("classification" if classes else "regression", labels, frame))


def test_copies_of_a_customer_add_no_confidence():
    few, pair = np.arange(200), (model(1.3), model(1, 2))
    copies = np.tile(few, 8)
    width = confidence_margins("roc_auc", HOLDOUT.at(few), *(each.at(few) for each in pair), 0.01)
    assert confidence_margins(
        "roc_auc", HOLDOUT.at(copies), *(each.at(copies) for each in pair), 0.01
    ) == pytest.approx(width)
    apart = Holdout(TRUTH[copies], np.arange(1600), HOLDOUT.classes)
    assert (
        confidence_margins("roc_auc", apart, *(each.at(copies) for each in pair), 0.01)[0] < 0.75 * width[0]
    )


def test_one_customers_rows_are_not_enough_of_a_class():
    together = Holdout(TRUTH, np.where(TRUTH == 1, -1, HOLDOUT.groups), HOLDOUT.classes)
    found = verdict(model(3), model(1, 2), together)
    assert (found.outcome, "only 1 of the class" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize("metric", ["roc_auc", "f1"])
def test_noise_seldom_passes_as_a_first_model_on_few_positives(metric):
    rows = np.concatenate([np.flatnonzero(TRUTH)[:2], np.flatnonzero(1 - TRUTH)[:40]])
    trained = SimpleNamespace(train_labels={"no": 200, "yes": 10})
    constant = Rival(None, constant_predictions(trained, HOLDOUT.at(rows), metric))
    found = [
        verdict(model(0, seed).at(rows), constant, HOLDOUT.at(rows), metric).outcome for seed in range(30)
    ]
    assert found.count("promoted") <= 3
    assert verdict(model(20).at(rows), constant, HOLDOUT.at(rows), metric).outcome == "promoted"


def test_a_year_of_equal_challengers_promotes_hardly_any():
    gate, naive = np.array(list(steady_year(np.random.default_rng(0), 0, 0.9))).sum(axis=0)
    assert (gate <= 1, naive > 15) == (True, True)


def test_a_floor_ends_a_slide_of_small_losses():
    champion, promote = model(2), {"when": "not_worse", "tolerance": 0.02, "floor": 0.9}
    for week in range(1, 30):
        if verdict(challenger := model(2 - week / 20), champion, **promote).outcome == "promoted":
            champion = challenger
    assert 0.9 <= all_scores(HOLDOUT, champion)["roc_auc"] < 0.91
    with pytest.raises(ValueError, match=r"needs promote\.floor"):
        Promote(when="not_worse", tolerance=0.02)


def test_new_rows_and_slices_each_can_stop_an_overall_winner():
    last = np.arange(ROWS) >= 800
    uneven, champion = model(np.where(last, 0, 4)), model(1.5)
    assert verdict(uneven, champion).outcome == "promoted"
    sliced = Holdout(
        TRUTH, HOLDOUT.groups, HOLDOUT.classes, slices={"region": np.where(last, "south", "north")}
    )
    assert "clearly worse where region is south" in verdict(uneven, champion, sliced).reason
    assert verdict(model(3), champion, sliced).outcome == "promoted"
    found = verdict(uneven, champion, Holdout(TRUTH, HOLDOUT.groups, HOLDOUT.classes, new=last))
    assert (found.outcome, "worse on the 200 new rows" in found.reason) == ("kept", True)


def test_a_further_copy_of_an_old_row_is_new():
    assert new_rows(np.array([3, 1, 3, 2, 3]), np.array([1, 3, 3, 9])).tolist() == [
        False,
        False,
        False,
        True,
        True,
    ]


def test_without_probabilities_on_one_side_both_are_judged_by_balanced_accuracy():
    found = verdict(model(1), Predictions(model(3).predicted))
    assert (found.outcome, found.metric) == ("kept", "balanced_accuracy")
    assert "champion gives no probabilities" in found.reason
    assert verdict(Predictions(model(3).predicted), CONSTANT, floor=0.5).outcome == "incomparable"


def test_an_overconfident_first_model_passes_on_accuracy():
    sure = answers(40 * (3 * (TRUTH - 0.5) + np.random.default_rng(1).normal(size=ROWS)))
    found = verdict(sure, CONSTANT, metric="log_loss")
    assert (found.outcome, found.comparisons[0].gain < 0, "accuracy" in found.reason) == (
        "promoted",
        True,
        True,
    )


def test_predictions_that_are_not_finite_promote_nothing():
    numbers, broken = Holdout(np.arange(20.0), np.arange(20)), Predictions(np.full(20, np.nan))
    assert verdict(broken, Predictions(numbers.truth), numbers, "rmse", when="always").outcome == "kept"
    assert verdict(Predictions(numbers.truth), broken, numbers, "rmse").outcome == "incomparable"


@pytest.mark.parametrize(("theirs", "outcome"), [(0.4, "promoted"), (0.2, "kept"), (None, "incomparable")])
def test_a_self_reported_score_says_so(theirs, outcome):
    found = judge_reported(Promote(), "val_loss", "minimize", 0.3, Rival(1, None), theirs)
    assert (found.outcome, found.self_reported, "self-reported" in found.reason) == (outcome, True, True)


def test_every_rule_has_its_words():
    assert set(ENDINGS) == set(Rule)


@pytest.mark.parametrize(
    ("ours", "when", "outcome"), [(2, "better", "kept"), (2, "always", "promoted"), (0, "better", "kept")]
)
def test_a_rolled_back_recipe_is_kept_out_unless_the_spec_always_promotes(ours, when, outcome):
    found = judge(Promote(when=when), "roc_auc", HOLDOUT, model(ours), Rival(3, model(1, 2)), rolled_back=2)
    assert (found.outcome, "rolled back" in found.reason) == (outcome, (ours, when) == (2, "better"))
