"""Counts the alarms of a replay, beside those of the simplest rivals."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from benchmarks.monitoring.replay import Replay
from retrainer.core.monitoring.alarms import update_alarms
from retrainer.core.monitoring.health import judge_periods
from retrainer.core.records import Alarm, Period
from retrainer.programs.metrics.table import GOALS

TARGET = 0.05
# The default of data.checks.max_drift.
MOST_DRIFT = 0.15


def alarmed_weeks(found: Replay, weeks: Iterable[Sequence[Period]]) -> list[set[str]]:
    """For each week, the kinds of trouble that any look at it reported, whether new or going on."""
    done: list[Period] = []
    alarms: tuple[Alarm, ...] = ()
    raised = []
    for looks in weeks:
        kinds: set[str] = set()
        for look in looks:
            judged = judge_periods([*done, look], found.holdouts)
            alarms = update_alarms(alarms, judged, look.version, datetime.now(UTC))
            # Those that an earlier week began count only if this week shows the trouble too.
            own = {judged[-1].status, "suspect_inputs" if judged[-1].columns else ""}
            kinds |= {each.kind for each in alarms if not each.ended} & own
        done.append(looks[-1])
        raised.append(kinds)
    return raised


def misses_its_holdout(found: Replay, week: Period) -> bool:
    """The rival for scores: the whole 95% interval is worse than the holdout's score."""
    if week.low is None or week.high is None:
        return False
    expected = found.holdouts[week.version].score
    return week.high < expected if GOALS[week.metric] == "maximize" else week.low > expected


def report(replays: Sequence[Replay]) -> bool:
    print(
        "| History | Split | Clean weeks | Alarm, weekly | Alarm, daily | Interval rival | Drift rival | ",
        end="",
    )
    print("Broken feeds named | Stale: weeks degraded, and the first |\n" + "|---" * 9 + "|")
    met = True
    for found in replays:
        whole = [looks[-1] for looks in found.fresh]
        weekly, daily = (alarmed_weeks(found, each) for each in ([[week] for week in whole], found.fresh))
        rivals = (
            [misses_its_holdout(found, week) for week in whole],
            [max(week.drift.values()) > MOST_DRIFT for week in whole],
        )
        shares = [sum(map(bool, each)) / len(whole) for each in (weekly, daily, *rivals)]
        named = sum(column in [each.name for each in week.columns] for _, column, week in found.broken)
        stale = [
            n
            for n, kinds in enumerate(alarmed_weeks(found, [[w] for w in found.stale]), 1)
            if "degraded" in kinds
        ]
        print(
            f"| {found.history} | {found.setting} | {len(whole)} | {' | '.join(f'{s:.1%}' for s in shares)} "
            f"| {named} of {len(found.broken)} | {len(stale)}{f', week {stale[0]}' if stale else ''} |"
        )
        met &= shares[0] <= TARGET and named == len(found.broken) and bool(stale or found.history != "bike")
    return met
