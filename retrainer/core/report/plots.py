"""Draws a report's plots as SVG."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from retrainer.core.records import Judgement, PlotData, Verdict
from retrainer.core.records.results import RunResult

OURS, THEIRS, _GOOD, _BAD = "#1f6feb", "#8b949e", "#1a7f37", "#cf222e"
_STYLE = {
    # A label is the user's text: no $ starts a formula, and the browser's fonts draw any script.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# matplotlib's settings are shared by all threads.
_DRAWING = threading.Lock()
_COMPARISONS = 12
# Only a label of a paragraph's length is shortened.
_LINES = 8


def plots_of(judgement: Judgement, result: RunResult) -> dict[str, bytes]:
    shown, verdict = judgement.exhibits, judgement.verdict
    intervals = [each.label for each in verdict.comparisons if each.low is not None][:_COMPARISONS]
    matrix, bars = max(3.2, _height(shown.classes, 14, 0.15)), max(3.2, _height(shown.importance, 24, 0.15))
    wanted: dict[str, tuple[object, Callable[[Axes], None], tuple[float, float]]] = {
        "gain": (intervals, lambda axes: _gains(axes, verdict), (9, _height(intervals, 40, 0.3))),
        "roc": (shown.roc, lambda axes: _roc(axes, shown), (4.4, 3.2)),
        "confusion": (shown.confusion, lambda axes: _confusion(axes, shown), (matrix + 1.2, matrix)),
        "threshold": (shown.by_threshold, lambda axes: _by_threshold(axes, judgement), (4.4, 3.2)),
        "calibration": (shown.calibration, lambda axes: _calibration(axes, shown), (4.4, 3.2)),
        "residuals": (shown.residuals, lambda axes: _residuals(axes, shown), (4.4, 3.2)),
        "importance": (shown.importance, lambda axes: _importance(axes, shown), (4.4, bars)),
        "trials": (result.trials, lambda axes: _trials(axes, result, judgement), (4.4, 3.2)),
    }
    for number, (title, series) in enumerate(shown.series.items()):
        wanted[f"series_{number}"] = (series, partial(_series, title, series), (9, 2.6))
    return {name: svg_of(draw, size) for name, (material, draw, size) in wanted.items() if material}


def svg_of(draw: Callable[[Axes], None], size: tuple[float, float]) -> bytes:
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # About letters that matplotlib's own font lacks, and labels that crowd a plot.
        warnings.simplefilter("ignore", UserWarning)
        figure, svg = Figure(figsize=size, layout="tight"), io.BytesIO()
        draw(figure.add_subplot())
        # The picture grows until every label is inside it.
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=metadata, bbox_inches="tight")
    return svg.getvalue()


def label_of(text: str, most: int = 24) -> str:
    """In lines of up to `most` letters. XML has no place for a control character."""
    plain = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.fill(plain, most, max_lines=_LINES, placeholder="…")


def _height(labels: Iterable[str], most: int, line: float) -> float:
    """The inches that a column of labels needs, with the same room for each."""
    lines = [label_of(each, most).count("\n") + 1 for each in labels]
    return 0.9 + len(lines) * (line + 0.14 * (max(lines, default=1) - 1))


def _gains(axes: Axes, verdict: Verdict) -> None:
    found = [each for each in verdict.comparisons if each.low is not None][:_COMPARISONS]
    for place, each in enumerate(found):
        assert each.low is not None
        assert each.high is not None
        colour = THEIRS if each.shortage else _GOOD if each.low > 0 else _BAD if each.high < 0 else THEIRS
        axes.plot([each.low, each.high], [place] * 2, color=colour, linewidth=3)
        axes.plot(each.gain, place, "o", color=colour, markersize=8)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(found)), [label_of(each.label, 40) for each in found])
    axes.set(ylim=(len(found) - 0.4, -0.6), xlabel=f"The challenger's gain in {verdict.metric}")


def _roc(axes: Axes, shown: PlotData) -> None:
    axes.plot([0, 1], [0, 1], ":", color=THEIRS, linewidth=0.8)
    for (name, curve), colour in zip(shown.roc.items(), (OURS, THEIRS), strict=False):
        axes.plot(*curve, color=colour, label=name, zorder=3 if colour == OURS else 2)
    subject = f"for {label_of(shown.positive)}" if shown.positive else "for all classes, pooled"
    axes.set(title=f"ROC {subject}", xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right", frameon=False)


def _by_threshold(axes: Axes, judgement: Judgement) -> None:
    shown, held = judgement.exhibits, judgement.challenger.threshold
    for (name, scores), colour in zip(shown.by_threshold.items(), (OURS, THEIRS), strict=False):
        axes.plot(shown.thresholds, scores, color=colour, label=name)
    cut = 0.5 if held is None else held
    axes.axvline(cut, color="black", linestyle=":", linewidth=1, label=f"its threshold, {cut:.3g}")
    subject = "Cost per row" if "cost" in shown.by_threshold else "Precision and recall"
    axes.set(
        title=f"{subject} on the holdout",
        xlabel=label_of(f"Threshold for {shown.positive}", 40),
        ylim=(0, None),
    )
    axes.legend(frameon=False)


def _calibration(axes: Axes, shown: PlotData) -> None:
    axes.plot([0, 1], [0, 1], ":", color=THEIRS, linewidth=0.8)
    for (name, curve), colour in zip(shown.calibration.items(), (OURS, THEIRS), strict=False):
        axes.plot(*curve, ".-", color=colour, label=name, zorder=3 if colour == OURS else 2)
    title = f"Calibration for {label_of(shown.positive)}"
    axes.set(title=title, xlabel="Predicted probability", ylabel="Share that was positive")
    axes.legend(loc="lower right", frameon=False)


def _confusion(axes: Axes, shown: PlotData) -> None:
    shares = [[count / max(1, sum(row)) for count in row] for row in shown.confusion]
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for y, row in enumerate(shown.confusion):
        for x, count in enumerate(row):
            colour = "white" if shares[y][x] > 0.55 else "black"
            axes.text(x + 0.5, y + 0.5, f"{count:,}" if count else "", ha="center", va="center", color=colour)
    middles, labels = (
        [place + 0.5 for place in range(len(shares))],
        [label_of(name, 14) for name in shown.classes],
    )
    axes.set_xticks(middles, labels, rotation=90 if sum(map(len, labels)) > 30 else 0)
    axes.set_yticks(middles, labels)
    axes.invert_yaxis()
    axes.set(title="The challenger's answers", xlabel="Predicted", ylabel="True")


def _residuals(axes: Axes, shown: PlotData) -> None:
    assert shown.residuals is not None
    axes.axhline(0, color="black", linewidth=0.8)
    axes.plot(*shown.residuals, ".", color=OURS, alpha=0.5)
    axes.set(title="The challenger's residuals", xlabel="Predicted", ylabel="True less predicted")


def _series(title: str, series: dict[str, list[Any]], axes: Axes) -> None:
    def placed(cells: list[str]) -> Any:
        return np.array(cells, "M8[s]" if "-" in cells[0][1:] else float)

    ahead = placed(series["forecast_times"])
    axes.plot(placed(series["times"]), series["actual"], color="black", linewidth=1, label="actual")
    axes.fill_between(
        ahead, series["lower"], series["upper"], color=OURS, alpha=0.2, lw=0, label="80% bounds"
    )
    axes.plot(ahead, series["prediction"], color=OURS, label="forecast")
    axes.plot(ahead, series["seasonal_naive"], ":", color=THEIRS, label="seasonal naive")
    axes.set_title(label_of(title, 90), loc="left")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _importance(axes: Axes, shown: PlotData) -> None:
    places = range(len(shown.importance))
    axes.barh(places, list(shown.importance.values()), color=OURS)
    axes.set_yticks(places, [label_of(name) for name in shown.importance])
    axes.invert_yaxis()
    axes.locator_params(axis="x", nbins=4)
    axes.set(
        title="Feature importance", xlabel=label_of(f"Rise when shuffled: {shown.importance_measure}", 40)
    )


def _trials(axes: Axes, result: RunResult, judgement: Judgement) -> None:
    for best, colour in ((False, THEIRS), (True, OURS)):
        points = [(n, t.score) for n, t in enumerate(result.trials) if t.score is not None and t.best == best]
        axes.plot([n for n, _ in points], [score for _, score in points], "o", color=colour)
    sweep = judgement.sweep.request.sweep if judgement.sweep else None
    axes.locator_params(axis="x", integer=True)
    axes.set(
        title="The sweep", xlabel="Trial", ylabel=f"Validation {label_of(sweep.metric if sweep else '')}"
    )
