"""When a period counts as degraded, and when people hear of it."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from retrainer.core.gate.degradation import expected_from_holdout, standard_errors
from retrainer.core.monitoring.alarms import update_alarms, wants_retraining
from retrainer.core.monitoring.assessment import merged
from retrainer.core.monitoring.health import judge_periods
from retrainer.core.records import Measurement, OddColumn, Period

HOLDOUTS = dict.fromkeys((1, 2), expected_from_holdout("roc_auc", 0.95, 0.9))


def week(number, score, version=1, rows=1000, broken="", matters=True, **more):
    start = date(2026, 1, 5) + timedelta(weeks=number)
    fields = {"metric": "roc_auc", "chance": 0.5, "error": 0.3 / rows**0.5, "labelled_share": 1} | more
    return Period(
        start=start,
        end=start + timedelta(weeks=1),
        version=version,
        score=score,
        **dict.fromkeys(("predicted_rows", "labelled_rows", "scored_rows"), rows),
        columns=[OddColumn(name=name, kind="blank", share=1, usual=0, matters=matters) for name in broken],
        **fields,
    )


def statuses(*periods, holdouts=HOLDOUTS, floor=None, originals=None):
    judged = judge_periods(periods, holdouts, floor and {"roc_auc": floor}, originals)
    return "".join(each.status[0] for each in judged)


def weeks(*scores, **more):
    return [week(number, score, **more) for number, score in enumerate(scores)]


def test_a_fall_must_be_large_and_sure_and_so_must_the_recovery():
    assert statuses(*weeks(0.85, 0.7, None, 0.8, 0.9)) == "odndo"
    assert statuses(*weeks(0.7, 0.7, rows=25)) == "oo"
    assert statuses(*weeks(0.94, 0.85, 0.905), floor=0.9) == "odo"


def test_a_slow_decline_does_not_lower_the_bar_and_a_steady_model_gets_a_closer_one():
    judged = judge_periods(weeks(*np.linspace(0.94, 0.8, 30)), HOLDOUTS)
    assert (judged[-1].status, judged[-1].expected_from, judged[-1].expected > 0.93) == (
        "degraded",
        "periods",
        True,
    )


def test_what_no_retraining_improves_becomes_what_is_expected():
    assert statuses(*weeks(0.7, 0.7, 0.7, 0.7), week(4, 0.7, version=2)) == "ddddo"


def test_but_not_for_the_same_model_restored_nor_if_it_is_hardly_better_than_chance():
    assert statuses(*weeks(0.7, 0.7, 0.7), week(4, 0.7, version=2), originals={2: 1}) == "dddd"
    assert statuses(*weeks(0.51, 0.51, 0.51), week(4, 0.53, version=2)) == "dddd"


def test_a_few_labels_are_no_verdict_and_another_metric_leaves_the_floor_in_force():
    assert statuses(week(0, 0.0, rows=19)) == "n"
    assert statuses(week(0, 0.8, metric="accuracy"), week(1, 0.85), floor=0.9) == "od"


def test_labels_that_are_not_typical_of_the_rows_are_no_verdict():
    assert statuses(week(0, 0.6, partial=True), week(1, 0.6)) == "nd"
    assert statuses(*(week(n, 0.6, partial=True, labelled_share=0.4) for n in (0, 10, 30))) == "nnd"


def test_a_loss_that_rises_with_the_season_is_no_alarm():
    busy = [
        week(n, 30 * scale, metric="rmse", chance=100 * scale, error=scale)
        for n, scale in enumerate([1, 2, 4, 8, 16])
    ]
    assert statuses(*busy, holdouts={1: expected_from_holdout("rmse", 30, 0.91)}) == "ooooo"


def test_looking_after_every_row_raises_no_more_false_alarms_than_one_look_would():
    rows = np.arange(1, 5001)
    errors = np.random.default_rng(0).normal(size=(1000, len(rows))).cumsum(axis=1) / np.sqrt(rows)
    ours, plain = (
        (errors < -np.array(bound)).any(axis=1).mean() for bound in ([*map(standard_errors, rows)], 1.96)
    )
    assert ours < 0.025 < 0.25 < plain


def watch(*periods):
    """The alarms after looking twice as each period arrives, and whether a run is wanted each time."""
    alarms, wanted = (), ""
    for count in range(1, len(periods) + 1):
        judged, champion = judge_periods(periods[:count], HOLDOUTS), periods[count - 1].version
        for _ in range(2):
            alarms = update_alarms(alarms, judged, champion, datetime.now(UTC))
        wanted += "y" if wants_retraining(alarms, judged, champion) else "n"
    return [(each.kind[0], "".join(each.columns), each.ended is None) for each in alarms], wanted


@pytest.mark.parametrize(
    ("periods", "alarms", "wanted"),
    [
        (weeks(0.9, 0.6, 0.6, None, 0.95, 0.6), [("d", "", False), ("d", "", True)], "nyyyny"),
        ([week(0, 0.6), week(1, None, version=2)], [("d", "", False)], "yn"),
        # The score of a week with broken inputs says nothing, also once the feed is sound again.
        ([week(0, 0.6, broken="a"), week(1, 0.6, broken="a"), week(2, None)], [("s", "a", False)], "nnn"),
        ([week(0, 0.6), week(1, None, broken="a")], [("d", "", True), ("s", "a", True)], "yn"),
        ([week(0, 0.6, broken="a", matters=False)], [("s", "a", True), ("d", "", True)], "y"),
        (
            [week(0, None, broken="a"), week(1, None, broken="ab")],
            [("s", "a", True), ("s", "ab", True)],
            "nn",
        ),
        # Neither a new version nor a few rows on Monday morning end an episode of broken inputs.
        (
            [
                week(0, None, broken="a"),
                week(1, None, rows=5),
                week(2, None, 2, rows=5),
                week(3, None, 2, broken="a"),
            ],
            [("s", "a", True)],
            "nnnn",
        ),
    ],
)
def test_each_episode_is_one_alarm_and_only_degradation_wants_a_run(periods, alarms, wanted):
    assert watch(*periods) == (alarms, wanted)


def test_a_feed_that_broke_and_recovered_between_two_looks_is_reported_once():
    judged = judge_periods([week(0, None), week(1, None, broken="a"), week(2, None)], HOLDOUTS)
    alarms = update_alarms((), judged, 1, datetime.now(UTC), judged[:1])
    assert [(each.period, each.ended is None) for each in alarms] == [(judged[1].start, False)]
    assert update_alarms(alarms, judged, 1, datetime.now(UTC), judged) == alarms


def test_periods_outlast_the_log_and_unreadable_labels_erase_no_score():
    before = weeks(0.91, 0.92, 0.93)
    today = Measurement(periods=[week(1, 0.5, rows=30), week(2, 0.94)])
    assert sorted(each.score for each in merged(before, today)) == [0.91, 0.92, 0.94]
    assert len(merged(before, Measurement(periods=[week(-9, None, rows=1)]))) == 4
    assert len(merged(before, Measurement(periods=[week(-9, None, cut="week day")]))) == 1
    unread = Measurement(periods=weeks(None, None, None), labels_problem="No key.")
    assert merged(before, unread) == merged(before, Measurement()) == before
