"""The report of a run that a check of its new rows has stopped."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.records import NewRows, formatting
from retrainer.core.report.links import links_of
from retrainer.core.report.plots import OURS, THEIRS, label_of, svg_of
from retrainer.core.report.runs import FailedRun
from retrainer.core.report.writing import command_for, template
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs, outputs_of_job
from retrainer.programs.checks.evidence import MARKS, NEW, REFERENCE, TRUTH, Evidence
from retrainer.programs.common.clean_csv import numbers_of
from retrainer.programs.portable.cells.canonical import canonical_label
from retrainer.programs.scoring.predictions import PREDICTION

_STRETCHES, _SHOWN, _ODD_COLUMNS = 20, 12, 4
_BEFORE, _NEW = "The champion's holdout", "The new rows"


def write_stopped_report(
    jobs: Jobs, home: Path, spec: Spec, run: FailedRun, found: NewRows, file: Path
) -> None:
    with outputs_of_job(jobs, found.job) as folder:
        evidence = Evidence.read(folder)
    new, before, summary = evidence.tables.get(NEW), evidence.tables.get(REFERENCE), evidence.summary
    plots: dict[str, Callable[[Axes], None]] = {}
    shares = None
    if new is not None and before is not None:
        classes = summary["largest"] is None
        if classes:
            shares = pd.DataFrame(
                {n: t[TRUTH].value_counts(normalize=True) for n, t in ((_BEFORE, before), (_NEW, new))}
            )
            shares = shares.fillna(0).loc[lambda table: table.max(axis=1).nlargest(_SHOWN).index]
        plots["The labels"] = (
            partial(_shares, shares) if shares is not None else partial(_values, before, new)
        )
        plots["The champion's errors"] = partial(_errors, before, new, classes=classes)
    if summary.get("anomalies"):
        plots["Odd cells"] = partial(_odd_cells, evidence.tables[MARKS], summary["anomalies"])
    if found.drift:
        plots["Drift"] = partial(_drift, found.drift)
    plots |= {title: partial(_series, title, each) for title, each in summary.get("series", {}).items()}
    page = template("stopped.html").render(
        spec=spec,
        run=run,
        found=found,
        shares=shares,
        plots={name: base64.b64encode(svg_of(draw, (4.4, 3.2))).decode() for name, draw in plots.items()},
        links=links_of(home, spec.name, None),
        command=command_for(spec, f"run --accept-rows {found.job}"),
        formatting=formatting,
    )
    write_atomically(file, page)


def _shares(shares: pd.DataFrame, axes: Axes) -> None:
    places = np.arange(len(shares))
    for offset, name, colour in ((-0.2, _BEFORE, THEIRS), (0.2, _NEW, OURS)):
        axes.barh(places + offset, shares[name], 0.4, color=colour, label=name)
    axes.set_yticks(places, [label_of(str(each)) for each in shares.index])
    axes.invert_yaxis()
    axes.set(title="The share of each label")
    _legend(axes)


def _values(before: pd.DataFrame, new: pd.DataFrame, axes: Axes) -> None:
    for table, name, colour in ((before, _BEFORE, THEIRS), (new, _NEW, OURS)):
        axes.plot(np.nanquantile(numbers_of(table[TRUTH]), np.linspace(0, 1, 101)), color=colour, label=name)
    axes.set(title="The target's values", xlabel="Percentile")
    _legend(axes)


def _errors(before: pd.DataFrame, new: pd.DataFrame, axes: Axes, *, classes: bool) -> None:
    def errors(table: pd.DataFrame) -> "pd.Series[float]":
        if classes:
            return (table[TRUTH].map(canonical_label) != table[PREDICTION].map(canonical_label)).astype(float)
        return pd.Series(abs(numbers_of(table[TRUTH]) - numbers_of(table[PREDICTION])))

    axes.axhline(errors(before).mean(), color=THEIRS, label=_BEFORE)
    _along_the_rows(axes, errors(new), OURS, _NEW)
    axes.set(title="The champion's errors", ylabel="Share wrong" if classes else "Mean absolute error")
    _legend(axes)


def _odd_cells(marks: pd.DataFrame, anomalies: list[dict[str, str]], axes: Axes) -> None:
    for number, each in enumerate(anomalies[:_ODD_COLUMNS]):
        _along_the_rows(
            axes, marks[str(number)].astype(float), None, label_of(f"{each['column']}: {each['kind']}")
        )
    axes.set(title="Odd cells", ylabel="Share of the rows")
    _legend(axes)


def _along_the_rows(axes: Axes, values: "pd.Series[float]", colour: str | None, name: str) -> None:
    stretches = np.arange(len(values)) * max(1, min(_STRETCHES, len(values) // 10)) // len(values)
    means = values.groupby(stretches).mean()
    axes.plot((np.arange(len(means)) + 0.5) * 100 / len(means), means, ".-", color=colour, label=name)
    axes.set(xlabel="The new rows, oldest first, in %", xlim=(0, 100), ylim=(0, None))


def _drift(drift: dict[str, float], axes: Axes) -> None:
    names = sorted(drift, key=lambda name: -drift[name])[:_SHOWN]
    axes.barh(range(len(names)), [drift[name] for name in names], color=OURS)
    axes.set_yticks(range(len(names)), map(label_of, names))
    axes.invert_yaxis()
    axes.set(title="Drift of the new rows", xlim=(0, 1))


def _series(title: str, values: dict[str, list[float | None]], axes: Axes) -> None:
    old, new = (np.array(values[name], float) for name in ("old", "new"))
    axes.plot(np.arange(1 - len(old), 1), old, color=THEIRS, label="The champion's data")
    axes.plot(np.arange(len(new) + 1), np.r_[old[-1:], new], ".-", color=OURS, label=_NEW)
    axes.set(title=label_of(title, 40), xlabel="Rows since the champion's data")
    _legend(axes)


def _legend(axes: Axes) -> None:
    axes.legend(frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
