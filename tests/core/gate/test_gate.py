import random
import re
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from benchmarks.gating.simulated import answers, steady_year
from retrainer.core.gate.comparisons import evidence_of
from retrainer.core.gate.holdout import Holdout, Predictions
from retrainer.core.gate.load_predictions import constant_predictions, encode_predictions
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.rules import VETOES, Evidence, Rule
from retrainer.core.gate.verdicts import CLAIMS, verdict_on
from retrainer.core.records import Comparison
from retrainer.core.records.formatting import rounded
from retrainer.core.spec.sections.promote import Promote
from retrainer.programs.checks.row_diff import new_rows
from retrainer.programs.metrics.bootstrap import time_blocks
from retrainer.programs.metrics.table import BY_TASK, GOALS
from retrainer.programs.training.fit.validation import score

ROWS = 1000
TRUTH = (np.random.default_rng(0).random(ROWS) < 0.3).astype(int)
HOLDOUT = Holdout(TRUTH, np.arange(ROWS), ("no", "yes"))
CONSTANT = Predictions(np.zeros(ROWS, dtype=int), np.tile([0.7, 0.3], (ROWS, 1)))
LAST = np.arange(ROWS) >= 700
SLICED = replace(HOLDOUT, slices={"region": np.where(LAST, "south", "north")})
SAME_DATA, NEW_RECIPE, ROUTINE = Change(), Change(newer_data=True), Change(newer_data=True, same_recipe=True)


def model(skill, seed=1):
    """`skill` may differ by row."""
    return answers(skill * (TRUTH - 0.5) + np.random.default_rng(seed).normal(size=ROWS))


def verdict(ours, theirs, holdout=HOLDOUT, metric="roc_auc", change=SAME_DATA, first=False, **promote):
    first, promote = first or theirs is CONSTANT, Promote(**promote)
    evidence = evidence_of(promote, metric, holdout, ours, theirs, change, first=first)
    return verdict_on(
        promote, evidence, "a constant" if first else "version 1", "on these rows", "it is elsewhere"
    )


NOT_WORSE = {"when": "not_worse", "floor": 0.5}
LABELS_ONLY = Predictions(model(3).predicted)
# The rule, its outcome, the two models, what else holds, and words of the reason.
CASES = [
    (
        "no_score",
        "kept",
        Predictions(TRUTH, np.full((ROWS, 2), np.nan)),
        model(1),
        {"metric": "brier", "when": "always"},
        "no finite Brier",
    ),
    ("incomparable", "incomparable", model(2), None, {}, "since it is elsewhere"),
    ("always", "promoted", model(-1), model(1), {"when": "always", "floor": 0.9}, "forced"),
    ("always", "promoted", model(1), None, {"when": "always", "change": Change(rolled_back=2)}, "forced"),
    ("never", "kept", model(2), model(1), {"when": "never"}, "never"),
    ("first_model", "promoted", model(1), CONSTANT, {}, "for a constant"),
    ("better", "promoted", model(2), model(1, 2), {}, "clearly better"),
    ("better", "promoted", model(1.15), model(1, 2), {"confidence": 0.5}, "clearly better"),
    ("better", "kept", model(1), model(2, 2), {}, "no better"),
    ("better", "kept", model(1), model(1), {"when": "better", "change": ROUTINE}, "no better"),
    ("better", "kept", model(1.004), model(1), {}, "min_improvement of 0.002"),
    ("better", "kept", model(2), model(1), {"min_improvement": 0.3}, "min_improvement"),
    ("better", "inconclusive", model(1.15), model(1, 2), {}, "may be chance"),
    ("better", "inconclusive", model(2), model(1), {"min_class_rows": 400}, "of the class 'yes'"),
    ("not_worse", "promoted", model(1), model(1), NOT_WORSE, "as good as"),
    ("not_worse", "promoted", model(0.95), model(1), NOT_WORSE | {"tolerance": 0.02}, "tolerance"),
    ("not_worse", "promoted", model(1), model(1), {"change": NEW_RECIPE}, "as good as"),
    ("not_worse", "kept", model(0.99), model(1), NOT_WORSE, "worse"),
    ("not_worse", "kept", model(0.99), model(1), {"change": NEW_RECIPE}, "worse"),
    ("not_worse", "kept", model(0.99), model(1), {"change": ROUTINE, "min_class_rows": 400}, "worse"),
    ("routine", "promoted", model(1.49), model(1.5), {"change": ROUTINE}, "newer data"),
    ("routine", "kept", model(1.35), model(1.78), {"change": ROUTINE}, "clearly worse"),
    (
        "new_rows",
        "promoted",
        model(np.where(LAST, 3, -1)),
        model(1.5),
        {"change": ROUTINE, "holdout": replace(HOLDOUT, new=LAST), "floor": 0.9},
        "on 300 of them",
    ),
    ("floor", "kept", model(2), model(1), {"floor": 0.99}, "floor of 0.99"),
    ("floor", "kept", model(1), model(1), {"floor": 0.99, "change": ROUTINE}, "floor"),
    ("floor", "incomparable", LABELS_ONLY, CONSTANT, {"floor": 0.5}, "no probabilities"),
    ("slices", "kept", model(np.where(LAST, 0, 5)), model(1.5), {"holdout": SLICED}, "where region is south"),
    (
        "suspect_rows",
        "kept",
        model(2),
        model(1),
        {"change": Change(suspect_rows=True), "when": "better"},
        "suspect",
    ),
    (
        "suspect_rows",
        "incomparable",
        model(2),
        model(1),
        {"change": Change(unchecked=True), "when": "better"},
        "not be checked",
    ),
    (
        "suspect_rows",
        "incomparable",
        model(2),
        model(1),
        {"change": Change(unchecked=True), "when": "always"},
        "not be checked",
    ),
    ("rollback", "kept", model(2), model(1), {"change": Change(rolled_back=2)}, "as version 2 was"),
    ("baseline", "kept", model(-0.5), CONSTANT, {}, "learned nothing"),
    ("baseline", "inconclusive", model(0.1), CONSTANT, {}, "may be chance"),
]


@pytest.mark.parametrize(
    ("rule", "outcome", "ours", "theirs", "given", "said"), CASES, ids=[each[0] for each in CASES]
)
def test_each_rule_decides_its_case_and_says_so_in_one_sentence(rule, outcome, ours, theirs, given, said):
    found = verdict(ours, theirs, **given)
    assert (found.rule, found.outcome, said in found.reason) == (rule, outcome, True), found.reason
    assert not re.search(r"\. |\.\d{4}", found.reason)
    assert verdict(ours, theirs, **given) == found


def test_every_rule_and_every_sentence_has_a_case():
    assert {(rule, outcome) for rule, outcome, *_ in CASES} == set(CLAIMS)
    assert {rule for rule, _ in CLAIMS} == {name for kind in get_args(Rule) for name in get_args(kind)}


def test_the_vetoes_come_in_their_order():
    everything = {"floor": 0.99, "holdout": SLICED, "change": Change(suspect_rows=True, rolled_back=2)}
    lifted = [{}, {"floor": None}, {"holdout": HOLDOUT}, {"change": Change(rolled_back=2)}]
    found = [
        verdict(model(np.where(LAST, 0, 5)), model(1.5), **(everything := everything | each)).rule
        for each in lifted
    ]
    assert [*found, "baseline"] == list(VETOES)


def test_never_says_what_the_gate_would_have_done():
    (detail,) = verdict(model(2), model(1), when="never").details
    assert detail == "Otherwise the gate would have promoted it: it is clearly better than version 1."


def test_a_first_model_shows_each_slice_and_no_slice_keeps_it_out():
    found = verdict(model(np.where(LAST, -1, 3)), CONSTANT, SLICED)
    north, south = found.comparisons[1:]
    assert (found.outcome, north.label, north.challenger > 0.9, south.high < 0) == (
        "promoted",
        "region is north",
        True,
        True,
    )


@pytest.mark.parametrize(
    ("number", "said"),
    [
        (91353.221, "91,350"),
        (553087.0968, "553,100"),
        (0.85851, "0.859"),
        (74.23, "74.2"),
        (0.99962, "0.9996"),
        (1, "1.00"),
        (0, "0"),
        (-0.01234, "-0.0123"),
    ],
)
def test_scores_are_rounded_for_people(number, said):
    assert rounded(number) == said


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
        ours = Holdout(truth, np.arange(80), classes).all_scores(
            encode_predictions(frame.astype(str), classes)
        )
        assert ours == pytest.approx(score("classification" if classes else "regression", labels, frame))


def width(ours, theirs, holdout, metric="roc_auc"):
    (found,) = verdict(ours, theirs, holdout, metric).comparisons
    return found.high - found.low


def test_copies_of_a_customer_add_no_confidence():
    few, pair = np.arange(200), (model(1.3), model(1, 2))
    copies, once = np.tile(few, 8), width(*(each.at(few) for each in pair), HOLDOUT.at(few))
    pair = [each.at(copies) for each in pair]
    assert width(*pair, HOLDOUT.at(copies)) == pytest.approx(once)
    assert width(*pair, Holdout(TRUTH[copies], np.arange(1600), HOLDOUT.classes)) < 0.75 * once


def test_rows_that_err_alike_in_time_are_resampled_in_blocks():
    source, order = np.random.default_rng(0), np.arange(ROWS)
    ours, theirs = (Predictions(source.normal(size=20).repeat(50)) for _ in range(2))
    rows = Holdout(source.normal(size=ROWS) / 10, order)
    assert width(ours, theirs, replace(rows, blocks=time_blocks(order, order)), "rmse") > 2.5 * width(
        ours, theirs, rows, "rmse"
    )
    # One snapshot still has blocks.
    assert len(set(time_blocks(np.zeros(ROWS), order))) == 32


def test_one_customers_rows_are_not_enough_of_a_class():
    together = Holdout(TRUTH, np.where(TRUTH == 1, -1, HOLDOUT.groups), HOLDOUT.classes)
    found = verdict(model(3), model(1, 2), together)
    assert (found.outcome, "only 1 of the class" in found.reason) == ("inconclusive", True)


@pytest.mark.parametrize("metric", ["roc_auc", "f1"])
def test_noise_seldom_passes_as_a_first_model_on_few_positives(metric):
    rows = np.concatenate([np.flatnonzero(TRUTH)[:2], np.flatnonzero(1 - TRUTH)[:40]])
    trained = SimpleNamespace(train_labels={"no": 200, "yes": 10})
    constant = constant_predictions(trained, HOLDOUT.at(rows), metric)
    found = [
        verdict(model(0, seed).at(rows), constant, HOLDOUT.at(rows), metric, first=True).outcome
        for seed in range(30)
    ]
    assert found.count("promoted") <= 3
    assert verdict(model(20).at(rows), constant, HOLDOUT.at(rows), metric, first=True).outcome == "promoted"


def test_a_year_of_equal_challengers_promotes_hardly_any():
    gate, naive = np.array(list(steady_year(np.random.default_rng(0), 0, 0.9))).sum(axis=0)
    assert (gate <= 1, naive > 15) == (True, True)


def test_a_floor_ends_a_slide_of_small_losses():
    champion, promote = model(2), {"when": "not_worse", "tolerance": 0.02, "floor": 0.9}
    for week in range(1, 30):
        if verdict(challenger := model(2 - week / 20), champion, **promote).outcome == "promoted":
            champion = challenger
    assert 0.9 <= HOLDOUT.all_scores(champion)["roc_auc"] < 0.91
    with pytest.raises(ValueError, match=r"needs promote\.floor"):
        Promote(when="not_worse", tolerance=0.02)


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
    assert "balanced accuracy" in found.reason


def test_an_overconfident_first_model_passes_on_accuracy():
    sure = answers(40 * (3 * (TRUTH - 0.5) + np.random.default_rng(1).normal(size=ROWS)))
    found = verdict(sure, CONSTANT, metric="log_loss")
    assert (found.outcome, found.comparisons[0].gain < 0) == ("promoted", True)


def test_predictions_that_are_not_finite_promote_nothing():
    numbers, broken = Holdout(np.arange(20.0), np.arange(20)), Predictions(np.full(20, np.nan))
    assert verdict(broken, Predictions(numbers.truth), numbers, "rmse", when="always").outcome == "kept"
    assert verdict(Predictions(numbers.truth), broken, numbers, "rmse").outcome == "incomparable"


def test_self_reported_scores_follow_the_same_order():
    def outcome(ours, change):
        found = Comparison(
            label="", rows=0, challenger=ours, rival=0.8, **dict.fromkeys(("gain", "low", "high"), ours - 0.8)
        )
        evidence = Evidence("dice", "maximize", ours, comparison=found, self_reported=True, change=change)
        return verdict_on(Promote(), evidence, "version 1", "self-reported").outcome

    found = [
        [outcome(ours, change) for ours in (0.7, 0.799, 0.8, 0.9)]
        for change in (SAME_DATA, NEW_RECIPE, ROUTINE)
    ]
    assert [each.count("promoted") for each in found] == [1, 2, 3]
