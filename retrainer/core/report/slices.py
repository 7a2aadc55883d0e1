"""How the challenger serves each group of each column in promote.slices."""

import math
from datetime import date

import numpy as np
import pandas as pd

from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records import Dataset
from retrainer.core.records.verdicts import Gap, Group, SliceTable
from retrainer.programs.metrics.table import Metric

_BANDS, _FEW_VALUES = 5, 10


def slice_tables(data: Dataset, holdout: Holdout, answers: Predictions, metric: Metric) -> list[SliceTable]:
    profiles, tables = data.profile.columns if data.profile else {}, []
    for name, cells in holdout.slices.items():
        kind = profiles[name].type if name in profiles else "text"
        groups, bases = [], []
        for label, rows in _rows_by_group(cells, kind).items():
            measured = _measures(holdout.at(rows), answers.at(rows), metric)
            values = {key: value if math.isfinite(value) else None for key, (value, _) in measured.items()}
            groups.append(Group(label=label, rows=int(rows.sum()), measures=values))
            bases.append({key: base for key, (_, base) in measured.items()})
        tables.append(SliceTable(column=name, groups=groups, gaps=_gaps(groups, bases)))
    return tables


def _rows_by_group(cells: Array, kind: str) -> dict[str, Array]:
    is_number, texts = kind in ("number", "date"), pd.Series(cells, dtype=str)
    if kind == "date":
        # The holdout's dates start with the day in ISO's form.
        texts = texts.str[:10].str.replace("-", "")
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy()
    if is_number and len(np.unique(known := numbers[~np.isnan(numbers)])) > _FEW_VALUES:
        edges = np.unique(np.quantile(known, np.arange(1, _BANDS) / _BANDS, method="lower"))
        bands = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers))
        return {_span(numbers[bands == each], kind): bands == each for each in np.unique(bands)}
    values, first, counts = np.unique(cells, return_index=True, return_counts=True)
    shown = np.sort(np.argsort(-counts, kind="stable")[: THRESHOLDS.max_slices])
    shown = shown[np.argsort(numbers[first[shown]], kind="stable")] if is_number else shown
    found = {str(each) or "blank": cells == each for each in values[shown]}
    return found | ({"all others": others} if (others := ~np.isin(cells, values[shown])).any() else {})


def _span(numbers: Array, kind: str) -> str:
    if np.isnan(numbers[0]):
        return "blank"
    ends = dict.fromkeys((numbers.min(), numbers.max()))
    return " to ".join(
        str(date.fromisoformat(f"{each:08.0f}")) if kind == "date" else f"{each:,.10g}" for each in ends
    )


def _measures(group: Holdout, answers: Predictions, metric: Metric) -> dict[str, tuple[float, int]]:
    """Each with the number of rows that it rests on."""
    truth, predicted, every = group.truth, answers.predicted, np.ones(len(group.truth), bool)
    weights = every if group.weights is None else group.weights

    def mean(values: Array, among: Array = every) -> tuple[float, int]:
        total = weights[among].sum()
        return float(values[among] @ (1.0 * weights[among]) / total) if total else math.nan, int(among.sum())

    found = {metric.name: (group.score(metric, answers), len(truth))}
    if not group.classes:
        return found | {
            "mean value": mean(truth),
            "mean prediction": mean(predicted),
            "mean error": mean(predicted - truth),
        }
    found["error rate"] = mean(predicted != truth)
    if group.positive is not None:
        actual, flagged = truth == group.positive, predicted == group.positive
        # A metric such as ROC AUC is only as sure as its rarer side.
        if not metric.weighs_rows_equally:
            found[metric.name] = found[metric.name][0], int(min(actual.sum(), (~actual).sum()))
        found |= {
            "really positive": mean(actual),
            "called positive": mean(flagged),
            "false positive rate": mean(flagged, ~actual),
            "false negative rate": mean(~flagged, actual),
        }
    return found


def _gaps(groups: list[Group], bases: list[dict[str, int]]) -> dict[str, Gap]:
    """Among the groups in which a measure rests on enough rows."""
    gaps = {}
    for key in groups[0].measures:
        ranked = sorted(
            (value, group.label)
            for group, base in zip(groups, bases, strict=True)
            if (value := group.measures[key]) is not None and base[key] >= THRESHOLDS.min_rows
        )
        if len(ranked) > 1:
            gaps[key] = Gap(size=ranked[-1][0] - ranked[0][0], highest=ranked[-1][1], lowest=ranked[0][1])
    return gaps
