"""Turns a data file into the training part, the holdout and a summary of both."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from .cells import canonical_label
from .columns import doubts, formatted_numbers
from .errors import InputError, listed
from .folders import read_source
from .reading import with_blanks, write_table
from .splitting import held_out
from .target import MAX_CLASSES, Task, check_rows, infer_task, unfit_for

TRAIN_FILE = "train.csv"
HOLDOUT_FILE = "holdout.csv"
LABELS_FILE = "labels.json"
SCHEMA_FILE = "schema.json"
SUMMARY_FILE = "summary.json"
MIN_HOLDOUT_ROWS = 2
MIN_TRAINING_ROWS = 10


def prepare(
    source: Path,
    output: Path,
    *,
    target: str,
    columns: Sequence[str],
    drop: Sequence[str],
    na_values: Sequence[str],
    split_columns: Sequence[str],
    fraction: float,
) -> dict[str, Any]:
    """Write the parts and their summary into `output`, and return the summary. Column names must be exact."""
    table = read_source(source, columns)
    notes = list(table.notes)
    # Sides come from the cells as written, so declaring a marker later moves no row.
    holdout = pd.Series(held_out(table.frame, split_columns, fraction))
    frame = with_blanks(table.frame, na_values)
    labelled = frame[target] != ""
    if not labelled.all():
        notes.append(f"{(~labelled).sum()} rows have no {target!r} and were left out.")
    frame, holdout = frame[labelled], holdout[labelled]
    check_rows(len(frame))
    features = [column for column in frame.columns if column != target and column not in drop]
    notes += doubts(frame, [*features, target])

    kept = [column for column in frame.columns if column not in drop]
    write_table(frame.loc[~holdout, kept], output / TRAIN_FILE)
    # The holdout keeps dropped columns, since the champion may have been trained on them.
    write_table(frame[holdout], output / HOLDOUT_FILE)
    # Apart, so that judging needs no other cell of the holdout.
    (output / LABELS_FILE).write_text(json.dumps(list(frame.loc[holdout, target])), encoding="utf-8")
    schema = {"features": features, "text": [column for column in features if _is_text(frame[column])]}
    (output / SCHEMA_FILE).write_text(json.dumps(schema), encoding="utf-8")

    # The task is not part of the split, so the summary says how each task would fare.
    problems = {
        task: unfit_for(task, frame[target]) or _lopsided(task, frame[target], holdout, split_columns)
        for task in get_args(Task)
    }
    summary = {
        "rows": len(frame),
        "train_rows": int((~holdout).sum()),
        "holdout_rows": int(holdout.sum()),
        "columns": list(frame.columns),
        "features": features,
        "inferred_task": infer_task(frame[target]),
        "classes": len(_classes(frame[target][~holdout])),
        "labels": _label_counts(frame[target]),
        "problems": {task: [error.cause, error.remedy] for task, error in problems.items() if error},
        "formatted": formatted_numbers(frame, features),
        "notes": notes,
    }
    (output / SUMMARY_FILE).write_text(json.dumps(summary), encoding="utf-8")
    return summary


def _classes(target: pd.Series[str]) -> set[str]:
    return {canonical_label(cell) for cell in target.unique()}


def _label_counts(target: pd.Series[str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for cell, rows in Counter(target).items():
        counts[canonical_label(cell)] += rows
    return dict(sorted(counts.items())) if len(counts) <= MAX_CLASSES else {}


def _is_text(column: pd.Series[str]) -> bool:
    """Whether `pandas.read_csv` gives text here. A batch of rows may by chance look like numbers."""
    values = pd.Series([cell for cell in column.unique() if cell], dtype=object)
    words = values[pd.to_numeric(values, errors="coerce").isna()]
    return not words.empty and not values.str.lower().isin(["true", "false"]).all()


def _lopsided(
    task: Task, target: pd.Series[str], holdout: pd.Series[bool], by: Sequence[str]
) -> InputError | None:
    remedy = (
        f"Rows that agree on {listed(by, 3)} stay on one side. Supply more rows, change split.fraction, "
        "or set split.key to a column that identifies a row."
    )
    if holdout.sum() < MIN_HOLDOUT_ROWS or (~holdout).sum() < MIN_TRAINING_ROWS:
        return InputError(
            f"There are too few rows to split: {(~holdout).sum()} would train and "
            f"{holdout.sum()} would be held out.",
            remedy,
        )
    for part, rows in (("training part", ~holdout), ("holdout", holdout)):
        if task == "classification" and len(_classes(target[rows])) < 2:
            return InputError(
                f"There are too few rows of the rarer classes: the {part} would hold only "
                f"{target[rows].iloc[0]!r}.",
                remedy,
            )
    return None
