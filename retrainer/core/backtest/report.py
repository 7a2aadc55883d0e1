"""A backtest's page, with a plot of the policies over time."""

import base64
import math

from matplotlib.axes import Axes

from retrainer.core.backtest.results import Backtest
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.report.plots import svg_of
from retrainer.core.report.writing import template
from retrainer.programs.metrics.table import GOALS

TITLES = {
    "spec": "This spec",
    "always": "Always ship",
    "never": "Never retrain",
    "seasonal_naive": "Seasonal naive",
}
_STYLES = {
    "spec": ("#1f6feb", "-", 2.5),
    "always": ("#1f2328", "--", 1),
    "never": ("#8b949e", ":", 1.5),
    "seasonal_naive": ("#bf8700", "-.", 1),
}


def write_backtest_report(name: str, result: Backtest, time: str, every: str) -> None:
    better = "higher" if GOALS[result.metric] == "maximize" else "lower"
    plot = svg_of(lambda axes: _scores_over_time(axes, result, better), (9, 3.6))
    page = template("backtest.html")
    facts = {
        "name": name,
        "time": time,
        "every": every,
        "better": better,
        "titles": {p: TITLES[p] for p in result.policies},
    }
    write_atomically(result.report, page.render(result=result, plot=base64.b64encode(plot).decode(), **facts))
    write_atomically(result.report.with_name("result.json"), result.model_dump_json(indent=2))


def _scores_over_time(axes: Axes, result: Backtest, better: str) -> None:
    periods = result.periods
    for policy in result.policies:
        colour, line, width = _STYLES[policy]
        scores = [math.nan if (score := each.scores.get(policy)) is None else score for each in periods]
        axes.plot(scores, color=colour, linestyle=line, linewidth=width, marker=".", label=TITLES[policy])
        if policy == "spec" and (held := [n for n, each in enumerate(periods) if each.outcome != "promoted"]):
            axes.plot(
                held, [scores[n] for n in held], "x", color="#cf222e", markersize=9, label="Not promoted"
            )
    shown = range(0, len(periods), math.ceil(len(periods) / 9))
    axes.set_xticks(shown, [periods[n].start.replace(" ", "\n") for n in shown])
    axes.set(xlabel="Retrained at", ylabel=f"{result.metric} on the next period ({better} is better)")
    axes.legend(frameon=False)
