import numpy as np
import pytest

from retrainer.core.gate.degradation import (
    LiveScore,
    expected_from_holdout,
    expected_from_record,
    has_degraded,
)


def auc(score):
    return LiveScore("roc_auc", 1000, score, 0.5, 0.015)


@pytest.mark.parametrize(("error", "degraded"), [(212_000, True), (100_000, False)])
def test_an_error_that_triples_is_a_fall_however_good_the_model_still_looks(error, degraded):
    usual = expected_from_holdout("rmse", 70_000, LiveScore("rmse", 1000, 70_000, 560_000).skill())
    assert has_degraded(LiveScore("rmse", 360, error, 560_000, 15_000), usual, None) == degraded


@pytest.mark.parametrize(("step", "by"), [(0.05, 3), (0.01, 15), (0.002, 60)])
def test_small_losses_do_not_add_up_unseen(step, by):
    scores = 0.92 - step * np.arange(by + 1)
    record = [(each, 2 * each - 1) for each in scores]
    found = [
        has_degraded(auc(each), expected_from_record("roc_auc", record[:n]), None)
        for n, each in enumerate(scores)
    ]
    assert (found[by // 4], found[-1]) == (False, True)


def test_a_weak_model_can_degrade_too():
    usual = expected_from_holdout("rmse", 70_000, 0.08)
    assert [
        has_degraded(LiveScore("rmse", 5000, e, 73_000, 900), usual, None) for e in (80_000, 212_000)
    ] == [False, True]


def test_a_lasting_step_down_becomes_what_is_expected():
    scores = np.r_[[0.95] * 4, np.random.default_rng(0).normal(0.85, 0.01, 60)]
    record = [(each, 2 * each - 1) for each in scores]
    found = [
        has_degraded(auc(e), expected_from_record("roc_auc", record[:n]), None) for n, e in enumerate(scores)
    ]
    assert (found[4], sum(found[14:]) <= 1) == (True, True)


def test_a_record_that_is_only_noisy_raises_hardly_any_alarm():
    scores = np.random.default_rng(0).normal(0.85, 0.025, 200)
    record = [(each, 2 * each - 1) for each in scores]
    assert (
        sum(
            has_degraded(auc(e), expected_from_record("roc_auc", record[:n]), None)
            for n, e in enumerate(scores)
        )
        <= 2
    )
