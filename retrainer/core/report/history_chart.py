"""Draws a model's holdout and live scores over time, with its promotions, rollbacks and alarms."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from matplotlib import dates
from matplotlib.axes import Axes

from retrainer.core.records import ModelVersion, MonitorResult, Period
from retrainer.core.report.plots import svg_of

_LIVE, _HOLDOUT = "#1f6feb", "#59636e"
_ALARMS = {"degraded": ("#cf222e", "Alarm: degraded"), "suspect_inputs": ("#bf8700", "Alarm: suspect inputs")}
_NUMBERED_VERSIONS = 25


def chart_of(versions: Sequence[ModelVersion], findings: MonitorResult | None, now: datetime) -> bytes | None:
    """Of the champion's metric. None without a model."""
    metric = next((each.lineage.metric for each in reversed(versions) if each.lineage), None)
    if metric is None:
        return None
    goal = next(each.lineage.goal for each in reversed(versions) if each.lineage)
    periods = findings.periods if findings else ()
    starts = [_since(each, periods) for each in versions]
    is_replay = bool(periods) and starts[-1] < versions[-1].created
    end = max([*starts, *(_moment(each.end) for each in periods), *([] if is_replay else [now])])

    def draw(axes: Axes) -> None:
        _versions(
            axes,
            versions,
            [*starts, max(end, starts[-1] + (end - starts[0]) / 30, starts[0] + timedelta(hours=1))],
            metric,
        )
        _live_scores(axes, [each for each in periods if each.metric == metric and each.score is not None])
        for alarm in findings.alarms if findings else ():
            colour, label = _ALARMS[alarm.kind]
            period = next((each for each in periods if each.start == alarm.period), None)
            span = [
                _moment(alarm.period),
                _moment(period.end if period else alarm.period + timedelta(days=1)),
            ]
            axes.axvspan(*map(_x, span), color=colour, alpha=0.25, linewidth=0, label=label)
        locator = dates.AutoDateLocator()
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        better = {"maximize": " (higher is better)", "minimize": " (lower is better)"}.get(goal or "", "")
        axes.set_ylabel(metric + better)
        axes.margins(x=0.02, y=0.12)
        axes.grid(axis="y", color="#d1d9e0", linewidth=0.5)
        handles, labels = axes.get_legend_handles_labels()
        once = dict(zip(labels, handles, strict=True))
        axes.legend(
            once.values(), once, frameon=False, ncols=6, loc="upper center", bbox_to_anchor=(0.5, -0.12)
        )

    return svg_of(draw, (9.5, 3.8))


def _versions(axes: Axes, versions: Sequence[ModelVersion], starts: Sequence[datetime], metric: str) -> None:
    top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    for version, start, end in zip(versions, starts, starts[1:], strict=False):
        lineage = version.lineage
        if lineage and (score := lineage.score if lineage.metric == metric else lineage.holdout.get(metric)):
            axes.plot([_x(start), _x(end)], [score] * 2, color=_HOLDOUT, linewidth=2, label="Holdout score")
        is_rollback = bool(lineage and lineage.restores)
        marker, colour, label = ("v", "#8250df", "Rollback") if is_rollback else ("^", "#1a7f37", "Promotion")
        axes.axvline(_x(start), color=colour, linewidth=0.6, linestyle=":")
        axes.plot(_x(start), 1, marker, color=colour, label=label, **top)
        if len(versions) <= _NUMBERED_VERSIONS or version is versions[-1]:
            axes.text(_x(start), 1.04, f"v{version.version}", ha="center", color=colour, **top)


def _live_scores(axes: Axes, periods: Sequence[Period]) -> None:
    for version in sorted({each.version for each in periods}):
        own = [each for each in periods if each.version == version]
        middles = [(_x(_moment(each.start)) + _x(_moment(each.end))) / 2 for each in own]
        axes.plot(
            middles, [each.score or 0 for each in own], ".-", color=_LIVE, linewidth=1, label="Live score"
        )
        for middle, each in zip(middles, own, strict=True):
            if each.low is not None and each.high is not None:
                axes.plot([middle] * 2, [each.low, each.high], color=_LIVE, linewidth=2.5, alpha=0.3)


def _since(version: ModelVersion, periods: Sequence[Period]) -> datetime:
    """With `monitor.time`, a version may have scored rows from long before it was registered."""
    first = next((each for each in periods if each.version == version.version), None)
    return _moment(first.start) if first and _moment(first.end) < version.created else version.created


def _moment(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _x(moment: datetime) -> float:
    return moment.timestamp() / 86_400
