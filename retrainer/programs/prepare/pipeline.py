"""Turns a data file into the training part, the holdout and a summary of both."""

from __future__ import annotations

import json
import math
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..common.errors import InputError, listed
from ..common.files import (
    HOLDOUT_FILE,
    LABELS_FILE,
    MARKS_FILE,
    REFIT_FILE,
    SCHEMA_FILE,
    SUMMARY_FILE,
    TRAIN_FILE,
    TRAINED_FILE,
    WEIGHTS_FILE,
)
from ..dataset.column_roles import Options, Roles
from ..dataset.read_options import Purpose, Reading
from ..dataset.target import LabelCounts, Task, check_some_weight, weights_of
from ..portable.cells.canonical import folded
from ..reader.arrays import quantities
from ..reader.parts import Source
from ..reader.rows import read_ahead
from ..reader.table import Batch, Table, column_names, open_table
from .part_writer import batch_positions, write_header, write_rows
from .series_parts import SeriesParts
from .split_assignment import SplitAssignment, Splitter
from .split_audit import SplitAuditor
from .split_choice import Survey, choose_split
from .target_analysis import TargetAnalysis

MIN_HOLDOUT_ROWS = 2
MIN_TRAINING_ROWS = 10


class _OutputFiles:
    """The files that rows go to, and what they have received."""

    def __init__(self, stack: ExitStack, output: Path, table: Table, roles: Roles, *, by_file: bool) -> None:
        # The labels are apart, so that judging needs no other cell of the holdout.
        names = [TRAIN_FILE, HOLDOUT_FILE, LABELS_FILE, MARKS_FILE, *([TRAINED_FILE] if by_file else [])]
        names += [REFIT_FILE] if roles.time else []
        names += [WEIGHTS_FILE] if roles.weight else []
        self._files = {name: stack.enter_context((output / name).open("wb")) for name in names}
        # The holdout keeps dropped columns, since the champion may have been trained on them.
        self._columns = {
            TRAIN_FILE: [n for n in table.columns if n not in roles.drop or n in roles.hidden],
            HOLDOUT_FILE: [*table.columns],
        }
        if roles.time:
            self._columns[REFIT_FILE] = self._columns[TRAIN_FILE]
        self._roles = roles
        self.trained, self.held = (
            LabelCounts(roles.target, table.columns[roles.target].type) for _ in range(2)
        )
        self.total, self.latest, self.newest = 0.0, -math.inf, -math.inf
        self.weight_of = {"the rows to train on": 0.0, "the held-out rows": 0.0}
        for name, columns in self._columns.items():
            write_header(self._files[name], columns)
        self._files[LABELS_FILE].write(b"[")
        stack.callback(self._files[LABELS_FILE].write, b"]")

    def add(self, batch: Batch, sides: SplitAssignment) -> None:
        files, target = self._files, batch.cells[self._roles.target]
        if sides.held.any():
            labels = json.dumps(target.where(sides.held).spread().to_pylist())[1:-1]
            files[LABELS_FILE].write((f",{labels}" if self.held.rows else labels).encode())
            groups = sides.groups[sides.held]
            same = self._roles.identity == self._roles.hashed
            rows = groups if same else batch_positions(batch.where(sides.held).spelled, self._roles.identity)
            files[MARKS_FILE].write(
                np.column_stack([groups, rows, sides.times[sides.held]]).astype("<f8").tobytes()
            )
        if weight := self._roles.weight:
            cells = batch.cells[weight]
            weights = weights_of(cells.spread().to_numpy(False), weight)
            files[WEIGHTS_FILE].write(weights[sides.held].astype("<f8").tobytes())
            for part, chosen in zip(self.weight_of, (sides.trained, sides.held), strict=True):
                self.weight_of[part] += float(weights[chosen].sum())
        if TRAINED_FILE in files:
            files[TRAINED_FILE].write(sides.groups[sides.trained].astype("<f8").tobytes())
        for name, counted, chosen in (
            (TRAIN_FILE, self.trained, sides.trained),
            (HOLDOUT_FILE, self.held, sides.held),
        ):
            write_rows(files[name], [batch.cells[column].where(chosen) for column in self._columns[name]])
            counted.add(target.values.to_pylist(), target.where(chosen).counts().tolist())
        if REFIT_FILE in files:
            kept = sides.trained | sides.held
            write_rows(
                files[REFIT_FILE], [batch.cells[name].where(kept) for name in self._columns[REFIT_FILE]]
            )
            self.newest = np.fmax.reduce(sides.times[kept], initial=self.newest)
        if self.trained.type == "number":
            self.total += float((quantities(target, "number")[target.codes[sides.trained]] / 2**64).sum())
        self.latest = np.fmax.reduce(sides.times[sides.trained], initial=self.latest)


def prepare(
    source: Source,
    output: Path,
    reading: Reading,
    roles: Roles,
    fraction: float,
    holdout: Path | None = None,
    choosing: Options | None = None,
) -> dict[str, Any]:
    """Write the parts and their summary into `output`, and return the summary.

    With `choosing`, the split is chosen from the rows first, and the summary has that `choice`.
    """
    purpose = Purpose(exact=[roles.target, *filter(None, [roles.key])], extra=holdout)
    if holdout:
        _check_same_columns(source, holdout, reading, roles)
    with open_table(source, reading, purpose, scratch=output) as table, ExitStack() as stack:
        if roles.weight and (doubt := table.columns[roles.weight].unsettled):
            raise doubt
        series = SeriesParts(table, roles.target, roles.forecast) if roles.forecast else None
        survey = Survey()
        if choosing:
            survey = series.survey() if series and not roles.window else choose_split(table, roles, choosing)
            roles = roles.split_by(survey.choice, keep_key=choosing.keep_key)
        analysis = TargetAnalysis(table, roles.target, roles.drop, roles.key)
        times = series.times() if series and not roles.window else None
        splitter = Splitter(table, roles, fraction, times, by_file=holdout is not None)
        parts = _OutputFiles(stack, output, table, roles, by_file=holdout is not None)
        auditor, too_old = SplitAuditor(table.columns, roles.identity), 0
        for batch in stack.enter_context(closing(read_ahead(analysis.labelled()))):
            parts.add(batch, sides := splitter.sides(batch))
            too_old += int((sides.times < splitter.earliest)[~sides.held].sum())
            if not roles.time and not holdout:
                auditor.add(batch.cells, sides.held)
        found = analysis.conclusions(reading, as_series=series is not None)
        found = series.completing(found, output) if series else found
        found["profile"]["witnesses"] = auditor.record()

    labels, trained, held, names = analysis.labels, parts.trained, parts.held, list(table.columns)
    if roles.weight and trained.rows and held.rows:
        for part, total in parts.weight_of.items():
            check_some_weight(total, roles.weight, part)
    shared = labels.rows - trained.rows - held.rows - too_old
    found["notes"] += filter(None, [survey.note])
    if shared:
        images = found["schema"]["images"]
        if images and shared > trained.rows:
            raise InputError(
                f"{shared:,} of the rows to train on show a picture that a held-out row shows too.",
                f"To judge by new pictures, set split.key to {images[0]!r}. Or add that column to data.drop.",
            )
        why = (
            "show a held-out picture" if images else f"match a row of split.path on {listed(roles.hashed, 3)}"
        )
        found["notes"].append(f"{shared:,} of the data's rows {why}, so they were left out of training.")
    if roles.time or holdout or survey.note:
        found["findings"].pop("time_order", None)
    schema = found.pop("schema")
    (output / SCHEMA_FILE).write_text(json.dumps(schema), encoding="utf-8")
    # The task is not part of the split, so the summary says how each task would fare.
    problems = {
        task: labels.unfit_for(task) or _lopsided(task, trained, held, roles) for task in get_args(Task)
    }
    summary = found | {
        "rows": labels.rows,
        "train_rows": trained.rows,
        "holdout_rows": held.rows,
        "columns": names,
        "features": analysis.features,
        "unused": schema["unused"],
        "images": schema["images"],
        "free_text": schema["free_text"],
        "inferred_task": labels.inferred_task(),
        "classes": len(trained.counts),
        "labels": labels.classes(),
        "train_labels": trained.classes(),
        "train_mean": parts.total / max(1, trained.rows) * 2**64,
        "trained_until": parts.latest if math.isfinite(parts.latest) else None,
        "refit_until": parts.newest if math.isfinite(parts.newest) else None,
        "kept_since": splitter.earliest if math.isfinite(splitter.earliest) else None,
        "choice": asdict(survey.choice),
        "latest": survey.latest,
        "problems": {task: [error.cause, error.remedy] for task, error in problems.items() if error},
    }
    (output / SUMMARY_FILE).write_text(json.dumps(summary), encoding="utf-8")
    return summary


def _check_same_columns(source: Source, holdout: Path, reading: Reading, roles: Roles) -> None:
    own, other = ({folded(name): name for name in column_names(path, reading)} for path in (source, holdout))
    dropped = set(map(folded, roles.drop)) - set(map(folded, [*roles.hashed, roles.weight or ""]))
    if odd := [
        name for key, name in (own | other).items() if (key in own) != (key in other) and key not in dropped
    ]:
        raise InputError(
            f"Only one of data.path and split.path has {listed(odd)}.", "Give both the same columns."
        )


def _lopsided(task: Task, trained: LabelCounts, held: LabelCounts, roles: Roles) -> InputError | None:
    remedy = (
        f"Rows that agree on {listed(roles.hashed, 3)} stay on one side. Supply more rows, "
        "change split.fraction, or set split.key to a column that identifies a row."
    )
    if roles.time:
        remedy = f"The newest rows by {roles.time!r} are held out. Supply more rows, or change split.window."
        remedy += " It must be shorter than data.history." if roles.history else ""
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
