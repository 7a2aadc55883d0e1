"""Draws a model's holdout and live scores, with its promotions, rollbacks and alarms.

Each version has a band of its own, in which its periods follow each other. On an axis of time, versions of
one day would be one line, and rows that are years old would squeeze all the rest.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from retrainer.core.records import ModelVersion, MonitorResult, Period
from retrainer.core.records.formatting import describe_metric
from retrainer.core.report.plots import svg_of

_LIVE, _HOLDOUT = "#1f6feb", "#59636e"
_ALARMS = {"degraded": ("#cf222e", "Alarm: degraded"), "suspect_inputs": ("#bf8700", "Alarm: suspect inputs")}
_NUMBERS, _DATES = 24, 8


def chart_of(versions: Sequence[ModelVersion], findings: MonitorResult | None) -> bytes | None:
    """Of the champion's metric. None without a model."""
    if not any(each.lineage for each in versions):
        return None
    return svg_of(partial(_draw, versions, findings), (9.5, 3.6))


def _draw(versions: Sequence[ModelVersion], findings: MonitorResult | None, axes: Axes) -> None:
    champion = next(each.lineage for each in reversed(versions) if each.lineage)
    periods = {
        v.version: [e for e in (findings.periods if findings else ()) if e.version == v.version]
        for v in versions
    }
    total, start = sum(len(each) or 1 for each in periods.values()), 0
    dates, numbered = dict[float, str](), -math.inf
    for version in versions:
        own = periods[version.version]
        end = start + (len(own) or 1)
        is_numbered = version is versions[-1] or (
            start - numbered >= total / _NUMBERS <= total - start - len(periods[versions[-1].version])
        )
        numbered = start if is_numbered else numbered
        _band(axes, version, champion.metric, start, end, is_numbered=is_numbered)
        places = {each.start: start + number + 0.5 for number, each in enumerate(own)}
        dates |= {place: str(day) for day, place in places.items()} or {
            start + 0.5: f"{version.created:%Y-%m-%d}"
        }
        _live_scores(
            axes, [(places[e.start], e) for e in own if e.metric == champion.metric and e.score is not None]
        )
        for alarm in findings.alarms if findings else ():
            if alarm.version == version.version and (place := places.get(alarm.period)):
                colour, label = _ALARMS[alarm.kind]
                axes.axvspan(place - 0.5, place + 0.5, color=colour, alpha=0.25, linewidth=0, label=label)
        start = end
    shown = list(dates)[:: math.ceil(len(dates) / _DATES)]
    axes.set_xticks(shown, [dates[each] for each in shown])
    better = {"maximize": " (higher is better)", "minimize": " (lower is better)"}.get(
        champion.goal or "", ""
    )
    axes.set(xlim=(0, total), ylabel=describe_metric(champion.metric) + better)
    axes.margins(y=0.12)
    axes.grid(axis="y", color="#d1d9e0", linewidth=0.5)
    handles, labels = axes.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    axes.legend(once.values(), once, frameon=False, ncols=6, loc="upper center", bbox_to_anchor=(0.5, -0.12))


def _band(axes: Axes, version: ModelVersion, metric: str, start: int, end: int, *, is_numbered: bool) -> None:
    top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    lineage = version.lineage
    if (
        lineage
        and (score := lineage.score if lineage.metric == metric else lineage.holdout.get(metric)) is not None
    ):
        axes.plot([start, end], [score] * 2, color=_HOLDOUT, linewidth=2, label="Holdout score")
    is_rollback = bool(lineage and lineage.restores)
    marker, colour, label = ("v", "#8250df", "Rollback") if is_rollback else ("^", "#1a7f37", "Promotion")
    if is_numbered or is_rollback:
        axes.axvline(start, color=colour, linewidth=0.6, linestyle=":")
        axes.plot(start, 1, marker, color=colour, label=label, **top)
    if is_numbered:
        axes.text(start, 1.04, f"v{version.version}", ha="center", color=colour, **top)


def _live_scores(axes: Axes, placed: Sequence[tuple[float, Period]]) -> None:
    if placed:
        scores = [each.score or 0 for _, each in placed]
        axes.plot([place for place, _ in placed], scores, ".-", color=_LIVE, linewidth=1, label="Live score")
    for place, each in placed:
        if each.low is not None and each.high is not None:
            axes.plot([place] * 2, [each.low, each.high], color=_LIVE, linewidth=2.5, alpha=0.3)
