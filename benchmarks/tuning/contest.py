"""One split of one table, and each side's error on it."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.tuning.tables import Table
from retrainer.core.base.hashing import digest, file_digest
from retrainer.programs.common.clean_csv import read_as_text
from retrainer.programs.dataset.split_hash import row_positions
from retrainer.programs.training.fit.validation import score

SPLITS = 3
# The Makefile builds this. AutoGluon's results are kept in it, since they take most of the time.
RIVAL = Path(os.environ.get("AUTOGLUON_ENVIRONMENT", ".venv/autogluon")).absolute()


class Result(NamedTuple):
    error: float
    seconds: float


@dataclass(frozen=True)
class Contest:
    table: Table
    split: int
    seconds: float

    @property
    def target(self) -> str:
        return self.table.target

    @property
    def metric(self) -> str:
        return self.table.metric

    @property
    def task(self) -> str:
        return "regression" if self.metric == "rmse" else "classification"

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """It holds train.csv and test.csv."""
        rows = self.table.rows()
        # Equal rows stay together, so that neither side is paid for learning them by heart.
        held = (row_positions(rows, list(rows.columns.drop(self.target))) * SPLITS).astype(int) == self.split
        with tempfile.TemporaryDirectory() as scratch:
            rows[~held].to_csv(Path(scratch, "train.csv"), index=False)
            rows[held].to_csv(Path(scratch, "test.csv"), index=False)
            yield Path(scratch)

    def error(self, folder: Path, predictions: pd.DataFrame) -> float:
        truth = read_as_text(folder / "test.csv")[self.target]
        found = score(self.task, truth, predictions.astype(str))[self.metric]
        return 1 - found if self.metric == "roc_auc" else found

    def autogluon(self, preset: str) -> Result:
        with self.folder() as folder:
            given = [self.target, self.metric, preset, str(self.seconds)]
            kept = RIVAL / f"result-{digest([file_digest(folder / 'train.csv'), given])}.json"
            if not kept.exists():
                script = Path(__file__).with_name("rival.py")
                subprocess.run([RIVAL / "bin/python", script, folder, *given, kept], check=True)
            found = json.loads(kept.read_bytes())
            return Result(self.error(folder, pd.DataFrame(found["table"])), found["seconds"])
