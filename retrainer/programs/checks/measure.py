"""Takes every measurement of the new rows."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import pandas as pd

from ..common.clean_csv import numbers_of
from ..scoring.permutation_importance import importance
from .anomalies import Anomaly, anomalies, calendar_limits, drift, vanished_groups
from .evidence import LEARNED_NEW, LEARNED_RECENT, MARKS, NEW, REFERENCE, TRUTH, Evidence
from .image_changes import image_anomalies
from .learnability import out_of_bag_predictions
from .new_leaks import new_leaks
from .sampling import Columns, Samples

# Gives a table of predictions for a table of text.
Model = Callable[[pd.DataFrame], pd.DataFrame]

_MOST_ANOMALIES = 100
# A column with few values, such as a region, divides the rows into segments.
_MOST_SEGMENTS, _SEGMENTED_COLUMNS = 12, 20


def measure(samples: Samples, columns: Columns, champion: Model, judged: Model) -> Evidence:
    """`judged` is the champion as it was before a refit, which has not seen its own holdout."""
    found = Evidence({**samples.counts, "clock": samples.clock, "leaks": new_leaks(samples, columns)})
    calendar = calendar_limits(samples, columns)
    compared = [name for name in columns.used if name not in calendar]
    found.summary["vanished"] = vanished_groups(samples, set(columns.offered) - {*calendar, *columns.dates})
    if not len(samples.new):
        return found
    target, old, new = columns.target, samples.old, samples.new
    odd = [each for n in columns.used for each in anomalies(samples, n, columns.types[n], calendar.get(n))]
    odd += [each for name in columns.images for each in image_anomalies(samples, name) if each.rows.any()]
    odd = sorted(odd, key=lambda each: each.usual - each.rows.mean())[:_MOST_ANOMALIES]
    moved = new[samples.marks["revised"] == 0] if samples.counts["appended"] else new
    few = [name for name in compared if 1 < new[name].nunique() <= _MOST_SEGMENTS][:_SEGMENTED_COLUMNS]
    segments = {name: pd.factorize(new[name]) for name in few}
    found.summary.update(
        dated=samples.clock in columns.dates,
        drift={name: drift(old[name], moved[name], columns.types[name]) for name in (target, *compared)},
        segments={name: [str(value)[:60] for value in values] for name, (_, values) in segments.items()},
        longest_run=samples.longest_run,
        largest=None if columns.classes else float(np.max(abs(numbers_of(old[target])))),
        recent_scale=None if columns.classes else float(np.mean(abs(numbers_of(samples.recent[target])))),
    )
    flags = {str(number): each.rows.astype(int) for number, each in enumerate(odd)}
    flags.update({f"segment_{number}": codes for number, (codes, _) in enumerate(segments.values())})
    found.tables[MARKS] = samples.marks.assign(**flags)
    try:
        found.tables[NEW] = champion(new).assign(**{TRUTH: new[target]})
        found.tables[REFERENCE] = judged(samples.holdout).assign(**{TRUTH: samples.holdout[target]})
    except Exception as error:
        # The model is the user's, and may raise anything. That is itself a finding about these rows.
        found.summary["unscored"] = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
        return found
    shares = _importance(samples, columns, judged, odd)
    found.summary["anomalies"] = [
        {"column": each.column, "kind": each.kind, "usual": each.usual, "importance": shares.get(each.column)}
        for each in odd
    ]
    for name, rows in ((LEARNED_NEW, new), (LEARNED_RECENT, samples.recent)):
        if (learned := out_of_bag_predictions(rows, columns)) is not None:
            found.tables[name] = learned.assign(**{TRUTH: rows[target]})
    return found


def _importance(samples: Samples, columns: Columns, model: Model, odd: list[Anomaly]) -> dict[str, Any]:
    """The share by which shuffling raises the loss, for each odd column that there was time for."""
    if not odd:
        return {}
    rows, names = samples.holdout, list(dict.fromkeys(each.column for each in odd))
    task = "classification" if columns.classes else "regression"
    if not (found := importance(model, rows, rows[columns.target], task, names)):
        return {}
    return {name: rise / max(found["loss"], 1e-12) for name, rise in found["rises"].items()}
