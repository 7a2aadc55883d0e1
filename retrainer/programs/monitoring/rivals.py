"""Sets aside the champion's labelled rows for each rival to predict, less any that either has seen."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks.evidence import TRUTH
from ..common.clean_csv import CsvTable, numbers_of
from ..scoring.prediction_log import OWN, TIME
from ..scoring.predictions import is_answer
from .baseline import Baseline
from .labels import Labels, hashed_keys, last_of_each

# For rival N, in the monitor job's output: its inputs, and beside them the labels and the champion's answers.
ROWS_FILE, ANSWERS_FILE, WEIGHT = "rival-{}.csv", "champion-{}.csv", "weight"
_MOST_CELLS = 2_000_000


def labelled_rows(
    chunks: Iterable[pd.DataFrame], champion: Baseline, labels: Labels, clock: str | None
) -> pd.DataFrame:
    """The newest that fit in memory, oldest first. A key counts once, with its latest prediction."""
    kept = pd.DataFrame()
    for chunk in chunks:
        kept = pd.concat([kept, chunk[~np.isnan(labels.of(hashed_keys(chunk, champion.key)))]])
        kept = kept.tail(_MOST_CELLS // kept.shape[1])
    if kept.empty:
        return kept
    kept = kept.sort_values(TIME, kind="stable")
    kept = kept.iloc[last_of_each(hashed_keys(kept, champion.key))]
    kept = kept.sort_values(clock, kind="stable") if clock in kept else kept
    return pd.DataFrame(kept).reset_index(drop=True)


def set_aside(
    rows: pd.DataFrame,
    champion: Baseline,
    labels: Labels,
    rival: Mapping[str, Any],
    trained: Sequence[Path],
    output: Path,
) -> dict[str, Any]:
    """Writes the two files of `rival`, which has a `number` and its `columns`. Returns what they hold."""
    if missing := [name for name in rival["columns"] if name not in rows and len(rows)]:
        return {"rows": 0, "missing": missing}
    # A waiting challenger's own columns are logged only since it has waited.
    rows = rows.dropna(subset=rival["columns"]).fillna("") if len(rows) else rows
    for file in trained if len(rows) else ():
        rows = rows[~_among(rows, file, [*champion.key, *rival["columns"]])]
    if rows.empty:
        return {"rows": 0}
    keys = hashed_keys(rows, champion.key)
    answers = rows[
        [name for name in rows.columns if name.startswith(OWN) and is_answer(name.removeprefix(OWN))]
    ]
    answers = answers.rename(columns=lambda name: name.removeprefix(OWN))
    truth = labels.of(keys)
    if champion.classes:
        truth = np.array([*champion.classes, ""], object)[labels.as_classes_of_model(truth, champion.classes)]
    answers = answers.assign(**{TRUTH: truth, WEIGHT: labels.weights_of(keys)})
    # An endpoint that is killed may leave its last rows without probabilities.
    answered = answers.drop(columns=WEIGHT).loc[:, lambda table: (table != "").any()]
    usable = (answered != "").all(axis="columns") & (TRUTH in answered)
    output.mkdir(parents=True, exist_ok=True)
    rows.loc[usable, rival["columns"]].to_csv(file := output / ROWS_FILE.format(rival["number"]), index=False)
    answers[usable].to_csv(output / ANSWERS_FILE.format(rival["number"]), index=False)
    return {"rows": int(usable.sum()), "digest": hashlib.sha256(file.read_bytes()).hexdigest()[:16]}


def _among(rows: pd.DataFrame, file: Path, names: Sequence[str]) -> Any:
    """A row must agree in its features too, since a customer's key comes back each month with a new label."""

    def hashed(table: pd.DataFrame) -> Any:
        # The log spells a number as the model was given it.
        numbers = {
            name: pd.Series(numbers_of(table[name]), table.index).astype(np.float32) for name in columns
        }
        cells = {n: each.astype(str).where(each.notna(), table[n].str.lower()) for n, each in numbers.items()}
        return pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()

    columns = list(filter((part := CsvTable([file])).has, dict.fromkeys(names)))
    ours, found = hashed(rows), np.zeros(len(rows), bool)
    for _, chunk in part.chunks(columns) if columns else ():
        found |= np.isin(ours, hashed(chunk))
    return found
