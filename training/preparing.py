"""Turns a data file into the training part, the holdout and a summary of both."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from .batches import batch_positions, write_header, write_rows
from .errors import InputError, listed
from .examining import Examination
from .files import HOLDOUT_FILE, LABELS_FILE, SCHEMA_FILE, SUMMARY_FILE, TRAIN_FILE
from .reader.settings import Purpose, Reading
from .reader.table import open_table
from .roles import Roles
from .target import Labels, Task

MIN_HOLDOUT_ROWS = 2
MIN_TRAINING_ROWS = 10


def prepare(source: Path, output: Path, reading: Reading, roles: Roles, fraction: float) -> dict[str, Any]:
    """Write the parts and their summary into `output`, and return the summary."""
    purpose = Purpose(exact=[roles.target, *filter(None, [roles.key])])
    with (
        open_table(source, reading, purpose, scratch=output) as table,
        (output / TRAIN_FILE).open("wb") as train,
        (output / HOLDOUT_FILE).open("wb") as holdout,
        # Apart, so that judging needs no other cell of the holdout.
        (output / LABELS_FILE).open("w", encoding="utf-8") as answers,
    ):
        examination = Examination(table, roles.target, roles.drop, roles.key)
        labels, names = examination.labels, list(table.columns)
        trained, held = (Labels(labels.name, labels.type) for _ in range(2))
        # The holdout keeps dropped columns, since the champion may have been trained on them.
        parts = ((train, trained, [name for name in names if name not in roles.drop]), (holdout, held, names))
        for file, _, columns in parts:
            write_header(file, columns)
        for batch in examination.labelled():
            out, target = batch_positions(batch.spelled, roles.hashed) < fraction, batch.cells[roles.target]
            if out.any():
                answers.write(
                    ("," if held.rows else "[") + json.dumps(target.where(out).spread().to_pylist())[1:-1]
                )
            for (file, counted, columns), rows in zip(parts, (~out, out), strict=True):
                write_rows(file, [batch.cells[name].where(rows) for name in columns])
                counted.add(target.values.to_pylist(), target.where(rows).counts().tolist())
        answers.write("]" if held.rows else "[]")
        found = examination.conclusions(reading)

    schema = found.pop("schema")
    (output / SCHEMA_FILE).write_text(json.dumps(schema), encoding="utf-8")
    # The task is not part of the split, so the summary says how each task would fare.
    problems = {
        task: labels.unfit_for(task) or _lopsided(task, trained, held, roles.hashed)
        for task in get_args(Task)
    }
    summary = found | {
        "rows": labels.rows,
        "train_rows": trained.rows,
        "holdout_rows": held.rows,
        "columns": names,
        "features": examination.features,
        "unused": schema["unused"],
        "inferred_task": labels.inferred_task(),
        "classes": len(trained.counts),
        "labels": labels.classes(),
        "problems": {task: [error.cause, error.remedy] for task, error in problems.items() if error},
    }
    (output / SUMMARY_FILE).write_text(json.dumps(summary), encoding="utf-8")
    return summary


def _lopsided(task: Task, trained: Labels, held: Labels, by: Sequence[str]) -> InputError | None:
    remedy = (
        f"Rows that agree on {listed(by, 3)} stay on one side. Supply more rows, change split.fraction, "
        "or set split.key to a column that identifies a row."
    )
    if held.rows < MIN_HOLDOUT_ROWS or trained.rows < MIN_TRAINING_ROWS:
        return InputError(
            f"There are too few rows to split: {trained.rows} would train and {held.rows} would be held out.",
            remedy,
        )
    for part, labels in (("training part", trained), ("holdout", held)):
        if task == "classification" and len(labels.counts) < 2:
            return InputError(
                f"There are too few rows of the rarer classes: the {part} would hold only "
                f"{listed(labels.counts)}.",
                remedy,
            )
    return None
