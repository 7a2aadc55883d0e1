"""The file in which a trial of `sweep: auto` leaves its out-of-fold predictions, for the ensemble's job."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ..common.files import ANSWERS_FOLDER
from .learner import Matrix
from .main import Training, Validated

# In the file's name, so that a file of another format is never read.
FORMAT = 1
_FILE = f"answers-{FORMAT}.npz"
_MOST_NUMBERS = 2_000_000


@dataclass(frozen=True)
class Answers:
    inputs: dict[str, Any]
    answers: Matrix
    # The same for every trial: each validation row's label, fold and weight, and the classes.
    truth: Matrix
    folds: Matrix
    weights: Matrix
    classes: Matrix


def keep_answers(training: Training, validated: Validated | None) -> None:
    (folder := Path("outputs", ANSWERS_FOLDER)).mkdir(parents=True, exist_ok=True)
    if validated is None or validated.answers.size > _MOST_NUMBERS:
        # Azure keeps no empty folder, and fails a job whose input is missing.
        (folder / "none.txt").write_text("This trial cannot join an ensemble.", encoding="utf-8")
        return
    rows, places = training.rows, np.concatenate([np.flatnonzero(fold) for fold in training.folds])
    labels = rows.labels.astype(str) if rows.labels.dtype == object else rows.labels
    np.savez_compressed(
        folder / _FILE,
        inputs=json.dumps(validated.inputs),
        answers=validated.answers.astype(np.float32 if rows.task == "classification" else np.float64),
        truth=labels[places],
        folds=np.repeat(range(len(training.folds)), [fold.sum() for fold in training.folds]),
        weights=np.ones(len(places)) if rows.weights is None else rows.weights[places],
        classes=np.unique(labels) if rows.task == "classification" else labels[:0],
    )


def read_answers(folder: Path) -> Answers | None:
    if not (folder / _FILE).is_file():
        return None
    try:
        with (folder / _FILE).open("rb") as file, np.load(file) as stored:
            return Answers(**dict(stored) | {"inputs": json.loads(str(stored["inputs"]))})
    except (ValueError, EOFError, BadZipFile, zlib.error):
        print(f"Note: {folder / _FILE} is damaged, so its trial is left out. --force runs the sweep again.")
        return None
